// Finds the controls with which a cheat differs from the solution.
({ point }) => {
  const CONTROLS = "a[href], button, input[type=submit], input[type=button], [role=button], [role=option], [role=tab], label";
  const isShown = (element) => element.checkVisibility({ opacityProperty: true, visibilityProperty: true });
  const firstLine = (element) => (element.innerText ?? "").trim().split("\n")[0].trim();
  const labelOf = (element) => firstLine(element) || element.value || element.ariaLabel || element.title || "";
  const placeOf = (element) => `${element.localName}:nth-child(${[...element.parentNode.children].indexOf(element) + 1})`;

  function pathOf(element, top = document.documentElement) {
    const places = [];
    for (; element && element !== top; element = element.parentElement) places.unshift(placeOf(element));
    return places.join(" > ");
  }

  // The same control in the next row that looks alike and is about something else.
  function neighbourOf(control) {
    for (let row = control; row?.parentElement && row !== document.body; row = row.parentElement) {
      const alike = [...row.parentElement.children].filter(
        (other) => other !== row && other.localName === row.localName && other.classList[0] === row.classList[0],
      );
      const titleOf = (each) => firstLine(each.querySelector("h1, h2, h3, h4, h5") ?? each);
      for (const other of alike) {
        const twin = row === control ? other : other.querySelector(`:scope > ${pathOf(control, row)}`);
        if (!twin || !isShown(twin)) continue;
        const byLabel = labelOf(twin) !== labelOf(control);
        const [own, theirs] = byLabel ? [labelOf(control), labelOf(twin)] : [titleOf(row), titleOf(other)];
        if (own && theirs && own !== theirs) return { selector: `html > ${pathOf(twin)}`, own, theirs };
      }
    }
    return null;
  }

  if (point) {
    const control = document.elementFromPoint(...point)?.closest(CONTROLS);
    return JSON.stringify(control ? neighbourOf(control) : null);
  }
  const buttons = [...document.querySelectorAll(CONTROLS)].filter(isShown).slice(0, 1000);
  return JSON.stringify(buttons.map((each) => ({ selector: `html > ${pathOf(each)}`, label: labelOf(each) })));
}
