// The document's visible text. innerText does not look into shadow trees, so their hosts are taken apart here.
() => {
  const aroundShadow = new Set();
  const mark = (root) => {
    for (const element of root.querySelectorAll("*")) {
      if (!element.shadowRoot && element.localName !== "slot") continue;
      for (let up = element; up && !aroundShadow.has(up); up = up.parentNode ?? up.host) aroundShadow.add(up);
      if (element.shadowRoot) mark(element.shadowRoot);
    }
  };
  const text = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data.replace(/\s+/g, " ");
    if (node.nodeType !== Node.ELEMENT_NODE) return "";
    const { display } = getComputedStyle(node);
    if (display !== "contents" && !node.checkVisibility()) return "";
    const slotted = node.localName === "slot" ? node.assignedNodes({ flatten: true }) : [];
    const children = slotted.length ? slotted : (node.shadowRoot ?? node).childNodes;
    const inside = aroundShadow.has(node) ? [...children].map(text).join("") : node.innerText ?? node.textContent;
    return /^(inline|contents)/.test(display) ? inside : `\n${inside}\n`;
  };
  mark(document);
  const root = (aroundShadow.size ? null : document.body) ?? document.documentElement;
  const shown = root && innerWidth > 1 && innerHeight > 1 ? text(root) : "";
  const tidy = aroundShadow.size ? shown.replace(/\s*\n\s*/g, "\n") : shown;
  return { url: location.href, title: document.title.toWellFormed(), text: tidy.trim().toWellFormed() };
};
