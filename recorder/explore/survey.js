// What a visitor could do on this page: its links, hidden ones too, and the other controls that are drawn.
(triggerOf) => {
  const CONTROLS = `a, button, summary, label[for], input[type=button], input[type=submit], [onclick], [aria-expanded],
    [aria-haspopup], [role=button], [role=link], [role=tab], [role=menuitem], [role=treeitem]`;
  const CONSENT = /cookie|consent|gdpr|privacy|datenschutz/i;
  const AGREES = new RegExp(`^(i |yes,? (i )?)?(accept|agree|allow|consent|got it|ok(ay)?\\b|understand|continue|`
    + `(alle )?(akzeptieren|zustimmen)|(tout |j.)?accepte|aceptar|accetta|aceitar)`, "i");
  const DECLINES = /^(reject|decline|deny|(use |accept )?(only )?(necessary|essential))/i;

  const selectorOf = (element) => {
    const root = element.getRootNode(), parent = element.parentElement;
    const place = [...(parent ?? root).children].indexOf(element) + 1;
    const own = `${CSS.escape(element.localName)}:nth-child(${place})`;
    return parent ? `${selectorOf(parent)} > ${own}` : root.host ? `${selectorOf(root.host)} > ${own}` : "html";
  };
  const nameOf = (element) => (element.getAttribute("aria-label") || element.textContent.trim() || element.value ||
    element.title || element.querySelector("img[alt]")?.alt || "").toString().replace(/\s+/g, " ").slice(0, 120).toWellFormed();
  const inConsentBanner = (element) => {
    for (let up = element.parentElement; up; up = up.parentElement ?? up.getRootNode().host) {
      if (up.innerText?.length > 3000) return false;
      const floats = up.matches("dialog, [role$=dialog]") || /fixed|sticky/.test(getComputedStyle(up).position);
      const wall = up === document.body && (self !== top || document.links.length < 4);
      if (CONSENT.test(`${up.id} ${up.className}`) && up !== document.body) return true;
      if ((floats || wall) && CONSENT.test(up.innerText)) return true;
    }
    return false;
  };
  // Sending a GET form as it stands is the same as following a link.
  const formAddress = (button) => {
    const address = new URL(button.getAttribute("formaction") ?? button.form.getAttribute("action") ?? "", document.baseURI);
    address.search = new URLSearchParams(new FormData(button.form, button));
    return address.href;
  };
  const pointer = (element) => element && getComputedStyle(element).cursor === "pointer";

  const controls = [];
  const describe = (element) => {
    const box = element.getBoundingClientRect(), name = nameOf(element);
    const shown = box.width > 1 && box.height > 1 && box.right > 0 && element.checkVisibility({ visibilityProperty: true });
    const href = element.localName === "a" && typeof element.href === "string" ? element.getAttribute("href") : null;
    const submits = element.type === "submit" && element.form;
    // A form that says neither how nor where it is sent is a script's, and so is a checkbox outside any.
    const forScript = submits ? !element.form.matches("[method], [action]") : element.type === "checkbox";
    const posts = forScript || (submits && /post/i.test(element.getAttribute("formmethod") ?? element.form.getAttribute("method")));
    if (/^#[^/!]/.test(href) && !element.matches("[role], [onclick], [aria-controls], [data-toggle], [data-bs-toggle]")) return;
    const url = href && !/^(#(?![/!])|javascript:)/i.test(href) ? element.href : submits && !posts ? formAddress(element) : "";
    if (!url && !shown) return;
    const consents = shown && name.length < 40 && (DECLINES.test(name) || AGREES.test(name)) && inConsentBanner(element);
    controls.push({
      selector: selectorOf(element), name, url, shown,
      look: `${element.localName} ${element.id} ${element.getAttribute("class") ?? ""}`.toWellFormed(),
      posts: Boolean(posts),
      trigger: { ...triggerOf(element), kind: "input" },
      routable: Boolean(href) && !element.hasAttribute("download") && ["", "_self"].includes(element.target),
      consent: consents ? (AGREES.test(name) ? "agree" : "decline") : null,
    });
  };
  const SEARCHES = /search|filter|query|keyword|suche|recherche|busca/i;
  const isSearchBox = (element) => element.matches("input:is([type=search], [type=text], :not([type]))") &&
    (element.name === "q" ||
      SEARCHES.test(["type", "role", "name", "id", "placeholder", "aria-label"].map((name) => element.getAttribute(name)).join(" ")));
  // A list or a search box, unless it is part of a form that writes.
  const describeField = (element) => {
    if (/post/i.test(element.form?.getAttribute("method")) || !element.checkVisibility({ visibilityProperty: true })) return;
    controls.push({
      selector: selectorOf(element), name: element.name, url: "", shown: true,
      look: `${element.localName} ${element.id} ${element.getAttribute("class") ?? ""}`.toWellFormed(),
      posts: false, trigger: { ...triggerOf(element), kind: "input" }, routable: false, consent: null,
      options: [...(element.options ?? [])].filter((each) => !each.selected && !each.disabled).map((each) => each.label),
      is_search_box: element.localName === "input",
    });
  };
  const search = (root) => {
    for (const element of root.querySelectorAll("*")) {
      const control = element.matches(CONTROLS) || (element.matches("input[type=checkbox]") && !element.form) ||
        (pointer(element) && !pointer(element.parentElement) && !element.matches("input, select, label, option"));
      if (element.localName === "label" && element.control?.matches("select, textarea, input:not([type=checkbox], [type=radio])")) continue;
      try {
        if (control && !element.matches(":disabled")) describe(element);
        else if ((element.localName === "select" || isSearchBox(element)) && !element.matches(":disabled")) describeField(element);
      } catch {}  // a form whose address is not one
      if (element.shadowRoot) search(element.shadowRoot);
    }
  };
  search(document);
  return JSON.stringify(controls.slice(0, 5000));  // Playwright is slow to pass many objects
};
