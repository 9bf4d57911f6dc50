// Describes what using this node would set off, as a `Trigger`. With `enter`, a field stands for its form's button.
(node, enter) => {
  const CONTROL = `a, button, summary, input, textarea, select, [contenteditable], [onclick], [role=button], [role=link],
    [role=tab], [role=menuitem], [role=option], [role=checkbox], [role=switch]`;
  const TEXT = `textarea, input:not([type=hidden], [type=submit], [type=button], [type=image], [type=reset],
    [type=checkbox], [type=radio])`;
  const SEARCH = "[type=search], [role=searchbox], [enterkeyhint=search], [inputmode=search], textarea[role=combobox]";
  const PERSONAL = `[type=password], [type=email], [type=tel], [type=file], [autocomplete*=cc-], [autocomplete*=password],
    [autocomplete=email], [autocomplete=tel], [autocomplete=one-time-code]`;
  const ASKS = `[data-confirm], [data-turbo-confirm], [hx-confirm], [data-hx-confirm], [data-ajax-confirm],
    [onclick*="confirm("], [onsubmit*="confirm("], [wire\\:confirm], [up-confirm]`;
  const SHOWS = `summary, label, [type=checkbox], [type=radio], [role=option], [role=tab], [aria-expanded], [aria-haspopup],
    :is(h1, h2, h3, h4) > a:only-child`;
  const BANNER = ":is([id*=cookie i], [class*=cookie i], [id*=consent i], [class*=consent i]):not(html, body)";
  const METHODS = ["data-method", "data-turbo-method", "data-ajax-method", "up-method"];
  const SENDS = ["post", "put", "patch", "delete"].map((method) => `[hx-${method}], [data-hx-${method}]`).join();

  const short = (text, most = 120) => String(text ?? "").trim().replace(/\s+/g, " ").slice(0, most).toWellFormed();
  const parentOf = (child) => child.assignedSlot ?? child.parentElement ?? child.getRootNode().host;
  const above = (start, test) => {
    for (let up = start; up; up = parentOf(up)) if (test(up)) return up;
    return null;
  };
  const attributes = (element, ...names) => names.map((name) => element?.getAttribute(name) ?? "").join(" ");
  const labelOf = (control) => control.getAttribute("aria-label") ||
    (/\p{L}/u.test(control.textContent) && control.textContent) || control.title ||
    (control.localName === "input" && (control.alt || control.labels?.[0]?.textContent || control.value)) ||
    control.querySelector("img[alt]")?.alt || control.querySelector("[title]")?.title || control.textContent;

  const element = node.nodeType === Node.ELEMENT_NODE ? node : parentOf(node);
  const pointer = (up) => up && getComputedStyle(up).cursor === "pointer";
  const target = above(element, (up) => up.matches(CONTROL)) ??
    above(element, (up) => pointer(up) && !pointer(parentOf(up))) ?? element;
  const form = target.form ?? null;
  const controls = form ? [...Object.getOwnPropertyDescriptor(HTMLFormElement.prototype, "elements").get.call(form)] : [];
  const isField = target.matches(`${TEXT}, select`) || target.isContentEditable;
  const entered = Boolean(enter && form && target.localName === "input");
  const submits = entered || Boolean(form && ["submit", "image"].includes(target.type));
  const control = !isField ? target : entered ? controls.find((each) => each.type === "submit") : null;
  const href = control?.localName === "a" && typeof control.href === "string" ? control.getAttribute("href") : null;
  const link = href && !/^(#(?![/!])|javascript:)/i.test(href) ? control.href : "";

  const beside = () => isField ? [target] : [...(target.parentElement ?? target).querySelectorAll(TEXT)];
  const fields = (form ? controls : link ? [] : beside()).filter((each) => each.matches(TEXT)).slice(0, 100);
  const describe = (field) => ({
    kind: field.matches(PERSONAL) ? "personal" : field.matches(SEARCH) ? "search" :
      field.localName === "textarea" ? "textarea" : "text",
    name: short(field.name),
    hint: short(`${attributes(field, "aria-label", "placeholder", "title", "id")} ${field.labels?.[0]?.textContent ?? ""}`),
    value: field.type === "password" && field.value ? "*" : short(field.value),
    used: field === target,
  });

  const otherMethod = METHODS.some((name) => !/^(get)?$/i.test(control?.getAttribute(name) ?? ""));
  const floats = (up) => up.matches("dialog, [role$=dialog]") || getComputedStyle(up).position === "fixed";
  return {
    label: control && control.textContent.length < 2000 ? short(labelOf(control)) : "",
    look: short(`${attributes(control, "id", "name", "class")} ${attributes(control?.firstElementChild, "class")}`),
    link,
    marked: Boolean(otherMethod || control?.matches(ASKS) || (submits && form.matches(ASKS)) || (link && control.matches(SENDS))),
    nofollow: Boolean(link) && control.relList.contains("nofollow"),
    only_shows: target.matches(SHOWS) || Boolean(link && control.querySelector("h1, h2, h3, h4")),
    submits,
    in_search: Boolean(above(target, (up) => up.matches("search, [role=search]"))),
    fields: fields.map(describe),
    question: short((target.closest(BANNER) ?? (link ? null : above(target, floats)))?.innerText, 400),
  };
};
