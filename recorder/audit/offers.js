// What the page offers a visitor: the links, forms, lists and buttons that are drawn, outside `histories`.
(histories) => {
  const FIELDS = "input:not([type=hidden], [type=submit], [type=button], [type=image], [type=file]), select, textarea";
  const SUBMIT = "button:not([type=button], [type=reset]), input[type=submit], input[type=image]";
  const isUsable = (element) => {
    const { width, height, right, bottom } = element.getBoundingClientRect();
    const isDrawn = width > 1 && height > 1 && right + scrollX > 0 && bottom + scrollY > 0;
    return isDrawn && !element.disabled && !element.readOnly && !histories.some((each) => each.contains(element)) &&
      element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
  };
  const usable = (selector, root = document) => [...root.querySelectorAll(selector)].filter(isUsable);
  const selectorOf = (element) => {
    const parent = element.parentElement;
    if (!parent) return "html";
    return `${selectorOf(parent)} > ${CSS.escape(element.localName)}:nth-child(${[...parent.children].indexOf(element) + 1})`;
  };
  const control = (element) => ({
    selector: selectorOf(element),
    label: (element.innerText || element.value || element.ariaLabel || element.title || "").trim().slice(0, 120).toWellFormed(),
  });
  const field = (element) => ({
    selector: selectorOf(element),
    name: element.name || element.id,
    type: element.localName === "input" ? element.type : element.localName,
    is_required: element.required,
    is_empty: !element.value,
    options: [...(element.options ?? [])].filter((each) => !each.selected && !each.disabled).map((each) => each.label),
  });
  const leadsOn = (link) => link.origin === location.origin && !link.hasAttribute("download") &&
    link.href.split("#")[0] !== location.href.split("#")[0];
  const isScripted = (link) => /^(#|javascript:|$)/.test(link.getAttribute("href") ?? "");
  return JSON.stringify({
    links: usable("a[href]").filter(leadsOn).map(control),
    forms: [...document.forms].map((form) => ({
      posts: /post/i.test(form.getAttribute("method")),
      fields: usable(FIELDS, form).map(field),
      buttons: usable(SUBMIT, form).map(control),
    })).filter((form) => form.fields.length || form.buttons.length),
    fields: usable(FIELDS).filter((element) => !element.form).map(field),
    buttons: [...usable("button, [role=button], [role=tab]").filter((each) => !each.form || each.type === "button"),
      ...usable("a").filter(isScripted)].map(control),
  });
}
