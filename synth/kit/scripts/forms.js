// Sending forms, the wizard, and the cookie banner.
const fieldsOf = (form) => all("[data-field]", form);

// Pages show what was `typed`. Checks read the values beside it, from which harmless differences are gone.
const entryFrom = (form) => {
  const by = (read) => Object.fromEntries(fieldsOf(form).map((field) => [field.dataset.field, read(field)]));
  return { ...by(plainValueOf), typed: by(valueOf), record: form.closest("[data-record]")?.dataset.record };
};

const resetForm = (form) => {
  const { name, replaces } = SITE.forms[form.dataset.form];
  const kept = (replaces && load(name)[0]) || {};
  for (const field of fieldsOf(form)) setValue(field, (kept.typed ?? kept)[field.dataset.field]);
};

// Stores the entry, and returns whether it did. A toast says what came of it.
const store = (form, entry) => {
  if (form.replaces) {
    save(form.name, [entry]);
    toast("Your changes are saved.");
    return true;
  }
  const twin = load(form.name).find((other) => gistOf(form, other) === gistOf(form, entry));
  if (form.name === "checkout") {
    entry.lines = load("basket");
    if (!entry.lines.length) return toast("There is nothing to order yet.");
    save("basket", []);
  } else if (twin) return toast(`You have sent this already. Its reference is ${twin.reference}.`);
  entry.reference = referenceFor(form, entry);
  save(form.name, [...load(form.name), entry]);
  toast(`${form.receipt.title}. Your reference is ${entry.reference}.`);
  return true;
};

const send = (form) => {
  const name = form.dataset.form;
  if (!store(SITE.forms[name], entryFrom(form))) return;
  resetForm(form);
  form.closest("dialog")?.close();
  if (form.matches(".w-wizard")) showStep(form, 0);
  one(`[data-sent=${name}] > :last-child`)?.scrollIntoView({ block: "nearest" });
};

const showSubject = (form) => one(".w-subject", form).replaceChildren(valueOf(one("[data-field=item]", form)));
const showStep = (form, shown) => {
  const steps = all("[data-step]", form);
  steps.forEach((step, index) => (step.hidden = index !== shown));
  all("[data-stage]", form).forEach((stage, index) => {
    stage.ariaCurrent = index === shown ? "step" : null;
    if (stage.localName !== "button") return;
    [stage.ariaExpanded, stage.disabled, stage.onclick] = [index === shown, index > shown, () => showStep(form, index)];
  });
  one("progress", form)?.setAttribute("value", shown + 1);
  one(".w-progress span", form)?.replaceChildren(`Step ${shown + 1} of ${steps.length}`);
  showSubject(form);
  redraw(one(".w-review", form), summary(SITE.forms.request, entryFrom(form)));
};
const stepOf = (node) => Number(node.closest("[data-step]").dataset.step);

on("submit", "[data-form]", (form, event) => {
  event.preventDefault();
  const step = one("[data-step]:not([hidden])", form);
  if (!isValid(step ?? form)) return;
  if (step && !one(".w-review", step)) return showStep(form, stepOf(step) + 1);
  if (form.closest("dialog")) return confirmFirst(() => send(form));
  send(form);
});
on("change", ".w-wizard", showSubject);
on("click", "[data-back]", (back) => showStep(back.form, stepOf(back) - 1));
// Arrow keys click radio buttons too, but with no count of clicks.
on("click", ".w-wizard-progress [type=radio]", (radio, event) => event.detail && showStep(radio.form, stepOf(radio) + 1));

for (const form of all("[data-form]")) {
  resetForm(form);
  if (!form.matches(".w-wizard")) continue;
  const record = records.get(new URLSearchParams(location.search).get(SITE.parameters.item));
  setValue(one("[data-field=item]", form), record?.name);
  showStep(form, record ? 1 : 0);
}

view(() => {
  const banner = one(".w-consent");
  if (banner) banner.hidden = load("cookies").length > 0;
});
on("click", "[data-consent]", ({ dataset }) => {
  save("cookies", [Object.fromEntries(SITE.forms.cookies.fields.map(({ name }) => [name, dataset.consent === "all"]))]);
  resetForm(one("[data-form=cookies]"));
});
