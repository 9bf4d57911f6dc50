// What a page offers to ask about: its links, labelled values, table, prose, search boxes and lists of choices.
() => {
  const MOST = 400;
  const AROUND = "nav, header:not(main *, article *), footer, aside, [role=navigation], [role=banner], [role=contentinfo]";
  const isShown = (element) =>
    element.checkVisibility({ opacityProperty: true, visibilityProperty: true }) &&
    element.getBoundingClientRect().width > 1 &&
    element.getBoundingClientRect().right > 0;
  const plain = (text) => (text ?? "").replace(/\s+/g, " ").trim().toWellFormed();
  const textOf = (element) => plain(element.innerText);
  const firstLine = (element) => plain((element.innerText || element.textContent).trim().split("\n")[0]);
  const all = (selector) => [...document.querySelectorAll(selector)].filter(isShown).slice(0, MOST);
  const content = (selector) => all(selector).filter((element) => !element.closest(AROUND));

  function pathOf(element) {
    const places = [];
    for (; element.parentElement; element = element.parentElement) {
      places.unshift(`${element.localName}:nth-child(${[...element.parentElement.children].indexOf(element) + 1})`);
    }
    return ["html", ...places].join(" > ");
  }

  function selectorOf(element, attribute) {
    const value = element.getAttribute(attribute);
    return value ? `${element.localName}[${attribute}=${JSON.stringify(value)}]` : pathOf(element);
  }

  // Equal for the links that stand in the same place of each row of one list.
  function shapeOf(link) {
    const parts = [];
    for (let each = link; each && parts.length < 4; each = each.parentElement) {
      parts.push(each === link || each.localName === "tr" ? each.localName : `${each.localName}.${each.classList[0] ?? ""}`);
    }
    return parts.join("<").replace(/\d+/g, "0") + (link.closest("td, th")?.cellIndex ?? "");
  }

  // The control that shows a link in a closed menu.
  function openerOf(link) {
    let menu = link;
    while (menu.parentElement && !isShown(menu.parentElement)) menu = menu.parentElement;
    const owner = menu.parentElement;
    if (!owner?.matches("details, [class*=dropdown], [aria-haspopup], :has(> [aria-haspopup], > [aria-expanded])")) return "";
    const opener = owner.querySelector(":scope > :is(summary, button, [aria-haspopup], [aria-expanded])") ?? owner;
    return isShown(opener) ? pathOf(opener) : "";
  }

  // A link's text, without the count that a tab may carry in an element of its own.
  function labelOf(link) {
    const count = plain(link.lastElementChild?.textContent);
    const text = firstLine(link) || plain(link.ariaLabel || link.title);
    return /^\d+$/.test(count) && text.endsWith(count) && text !== count ? plain(text.slice(0, -count.length)) : text;
  }

  function links() {
    const staysInTab = (link) => /^https?:/.test(link.href) && URL.canParse(link.href) && ["", "_self"].includes(link.target);
    const found = [...document.querySelectorAll("a[href]")].slice(0, 2 * MOST).filter(staysInTab);
    const shapes = found.map(shapeOf);
    const rowOf = (link, shape) => {
      const holdsOthers = (box) => found.some((other, at) => shapes[at] === shape && other.href !== link.href && box.contains(other));
      let row = link;
      for (let up = 0; up < 4 && row.parentElement && !holdsOthers(row.parentElement); up++) row = row.parentElement;
      return row;
    };
    return found.flatMap((link, at) => {
      const opener = isShown(link) ? "" : openerOf(link);
      if (!isShown(link) && !opener) return [];
      const label = labelOf(link);
      const isAround = Boolean(link.closest(AROUND));
      const row = isAround || opener ? "" : textOf(rowOf(link, shapes[at])).slice(0, 300).toWellFormed();
      return [{ url: link.href, label, selector: selectorOf(link, "href"), opener, shape: shapes[at], is_around: isAround, row }];
    });
  }

  function values() {
    const rows = content("tr").filter((row) => row.cells.length === 2 && row.cells[0].localName === "th" && row.cells[1].localName === "td");
    const terms = content("dt").filter((term) => term.nextElementSibling?.localName === "dd");
    const pairs = [...rows.map((row) => [...row.cells]), ...terms.map((term) => [term, term.nextElementSibling])];
    const found = pairs.map(([label, value]) => ({ label: textOf(label), text: textOf(value), selector: pathOf(value) }));
    for (const line of content(":is(p, li):not(:has(a, input, button, select))")) {
      const [, label, text] = textOf(line).match(/^(\p{L}[\p{L} ]{2,24}): (.{1,40})$/u) ?? [];
      if (label) found.push({ label, text, selector: pathOf(line) });
    }
    return found;
  }

  function table() {
    const tables = content("table").filter((each) => each.rows.length > 2 && each.rows[0].querySelectorAll("th").length > 1);
    const [largest] = tables.sort((one, other) => other.rows.length - one.rows.length);
    if (!largest) return null;
    const [head, ...rows] = [...largest.rows].slice(0, 100).filter(isShown);
    const whole = rows.filter((row) => row.cells.length === head.cells.length);
    return {
      columns: [...head.cells].map((cell) => plain(firstLine(cell.querySelector("a") ?? cell).replace(/[^\p{L}\p{N})%]+$/u, ""))),
      rows: whole.map((row) => ({ cells: [...row.cells].map(textOf), selector: pathOf(row) })),
    };
  }

  const onlyAsks = (field) => !field.form || (field.form.method === "get" && !field.form.querySelector("[type=password]"));
  const searches = (field) =>
    field.type === "search" || /search|query|(^| )[qs]( |$)/i.test([field.name, field.id, field.placeholder, field.form?.role].join(" "));
  const heading = content("h1")[0] ?? all("h1")[0];
  return JSON.stringify({
    heading: heading ? textOf(heading) : "",
    text: all(AROUND).reduce((rest, around) => rest.replace(textOf(around), ""), textOf(document.body)),
    links: links(),
    values: values(),
    table: table(),
    prose: content("p, h2, h3, main > div").map((each) => ({ text: textOf(each).slice(0, 400).toWellFormed(), selector: pathOf(each) })).filter((each) => each.text),
    search_boxes: all("input:is([type=search], [type=text], :not([type]))")
      .filter((field) => onlyAsks(field) && searches(field))
      .map((field) => selectorOf(field, "name")),
    lists: all("select").filter(onlyAsks).map((list) => ({
      selector: selectorOf(list, "name"),
      options: [...list.options].filter((option) => !option.selected && !option.disabled).map((option) => plain(option.text)),
    })),
  });
}
