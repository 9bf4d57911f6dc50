// A list that the page has built of ordinary elements, as known from a node of its control before that is clicked.
// Its options are what the click brings into view, and those that have an option's role while it says that it is open.
(node) => {
  const all = (root) => [...root.querySelectorAll("*")].flatMap((one) => [one, ...(one.shadowRoot ? all(one.shadowRoot) : [])]);
  const isShown = (one) => one.checkVisibility({ opacityProperty: true, visibilityProperty: true }) && one.getBoundingClientRect().height > 0;
  const hasRole = (one) => one.matches("[role=option], [role^=menuitem], [role=treeitem]");
  const labelOf = (one) => (one.innerText ?? "").trim().replace(/\s+/g, " ");
  const aimed = node.closest ? node : node.parentElement ?? node.element;  // a text, or a ::before
  const before = new Set(all(document).filter(isShown));

  const openList = () => {
    if (aimed.closest("select") || aimed.closest("label")?.control?.localName === "select") return null;
    const around = aimed.closest("[role=listbox]:not([aria-expanded=false])");
    const opener = aimed.closest("[aria-expanded]") ?? aimed.querySelector("[aria-expanded]");
    if (around || !opener?.matches("[aria-expanded=true]:is([aria-haspopup], [role=combobox])")) return around;
    const id = opener.getAttribute("aria-controls") ?? opener.getAttribute("aria-owns");
    return opener.getRootNode().getElementById(id) ?? document;
  };
  const options = () => {
    const list = openList();
    const added = all(document).filter((one) => !before.has(one));
    const found = new Set([...added, ...(list ? all(list).filter(hasRole) : [])]);
    return [...found].filter((one) => isShown(one) && !one.closest(":disabled, [aria-disabled=true]"));
  };
  return {
    isOpen: () => Boolean(openList()),
    labels: () => options().filter(hasRole).map((one) => labelOf(one).toWellFormed()),
    option: (wanted) => {
      const label = wanted.trim().replace(/\s+/g, " ").toLowerCase();
      const among = options();
      const byValue = among.find((one) => hasRole(one) && (one.dataset.value ?? one.getAttribute("value")) === wanted);
      const byLabel = among.filter((one) => label && labelOf(one).toLowerCase() === label);
      // The last is the innermost, and a click on that reaches the handlers of those around it.
      return byValue ?? byLabel.find(hasRole) ?? byLabel.findLast((one) => byLabel[0].contains(one)) ?? null;
    },
  };
};
