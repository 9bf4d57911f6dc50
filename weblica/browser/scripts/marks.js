// The controls that can be seen and hit in this frame, in document order. As JSON, which travels faster.
() => {
  const CONTROLS = `a[href], button, input, select, textarea, summary, label[for], [contenteditable=""],
    [contenteditable=true], [onclick], [role=button], [role=link], [role=tab], [role=menuitem], [role=option],
    [role=checkbox], [role=radio], [role=switch], [role=combobox], [role=textbox], [role=treeitem]`;
  const ROLES = { a: "link", select: "combobox", textarea: "textbox", summary: "button", label: "label" };
  const INPUTS = { checkbox: "checkbox", radio: "radio", range: "slider", submit: "button", button: "button",
    reset: "button", image: "button", file: "button" };
  const MOST_CHOICES = 500;
  const LONGEST_NAME = 120;
  const LONGEST_CHOICE = 2000; // `select` needs the whole label

  const tidy = (text, longest) => text.trim().replace(/\s+/g, " ").slice(0, longest).toWellFormed();
  const pointer = (element) => element && getComputedStyle(element).cursor === "pointer";
  const role = (element) => element.getAttribute("role") ?? ROLES[element.localName] ??
    (element.localName === "input" ? INPUTS[element.type] ?? "textbox" : element.isContentEditable ? "textbox" : "button");
  const name = (element) => {
    const value = element.type === "password" ? "" : element.selectedOptions?.[0]?.label ?? element.value;
    const names = [element.getAttribute("aria-label"), element.labels?.[0]?.innerText,
      element.localName !== "select" && element.innerText, element.placeholder, value, element.title,
      element.querySelector("img[alt]")?.alt, element.name];
    return tidy(names.find((one) => typeof one === "string" && one.trim()) ?? "", LONGEST_NAME);
  };
  const choices = (element) => element.localName !== "select" ? [] :
    [...element.options].filter((one) => !one.matches(":disabled")).slice(0, MOST_CHOICES)
      .map((one) => tidy(one.label, LONGEST_CHOICE));
  const hittableBox = (element) => {
    for (const box of element.getClientRects()) {
      const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
      const [width, height] = [Math.min(box.right, innerWidth) - left, Math.min(box.bottom, innerHeight) - top];
      if (width < 2 || height < 2) continue;
      const hit = element.getRootNode().elementFromPoint(left + width / 2, top + height / 2);
      if (element.contains(hit)) return { x: left, y: top, width, height };
    }
    return null;
  };

  const marks = [];
  const search = (root) => {
    for (const element of root.querySelectorAll("*")) {
      const box = element.getBoundingClientRect();
      if (box.width && box.bottom > 0 && box.top < innerHeight && !element.matches(":disabled")) {
        const control = element.matches(CONTROLS) || (pointer(element) && !pointer(element.parentElement));
        const place = control && hittableBox(element);
        const url = element.localName === "a" && typeof element.href === "string" ? element.href || null : null;
        if (place) marks.push({ role: role(element), name: name(element), url, choices: choices(element), ...place });
      }
      if (element.shadowRoot) search(element.shadowRoot);
    }
  };
  search(document);
  return JSON.stringify(marks);
};
