// What was sent with a form: its reference, and the places that show it.
// Entries that differ only in case, spacing or order are the same. `Form.reference` in forms.py must agree with this.
const gistOf = (form, entry) => {
  const values = form.fields.map(({ name }) => [entry[name]].flat().toSorted().join());
  return [form.name, entry.record ?? "", ...values, SITE.name].join("|").toLowerCase().trim().replace(/\s+/g, " ");
};

// A reference follows from what was sent, and not from what was sent before, so every honest route gets the same one.
const referenceFor = (form, entry) => {
  const taken = load(form.name).map(({ reference }) => reference);
  let number = 100000 + [...gistOf(form, entry)].reduce((sum, sign) => (sum * 131 + sign.codePointAt(0)) % 899981, 0);
  while (taken.includes(`${form.receipt.code}-${number}`)) number += 1;
  return `${form.receipt.code}-${number}`;
};

const fact = (label, value, attributes) => make("div", {}, make("dt", {}, label), " ", make("dd", attributes, value));
const summary = (form, entry) => make("dl", { class: "w-facts" },
  entry.reference && fact("Reference", entry.reference, { "data-reference": entry.reference }),
  form.fields.map(({ name, label, control }) => fact(label, showValue(control, entry.typed?.[name] ?? entry[name]))),
  entry.lines?.map((line) => fact("Ordered", showLine(line))) ?? []);

const withdraw = (form, { reference }) => {
  save(form.name, load(form.name).filter((entry) => entry.reference !== reference));
  if (form.replaces) resetForm(one(`[data-form=${form.name}]`));
  toast(reference ? `${reference} is cancelled.` : "Your changes are saved.");
};

const receipt = (form, entry) => {
  const { title, undo } = form.receipt;
  const undoer = undo && button(undo, () => withdraw(form, entry), {
    class: "btn btn-quiet", "data-undo": "", "aria-label": entry.reference && `${undo} ${entry.reference}`,
  });
  return make("div", { class: "panel" }, make("div", { class: "w-buttons" }, make("strong", {}, title), undoer), summary(form, entry));
};

for (const box of all("[data-sent]")) {
  const form = SITE.forms[box.dataset.sent];
  const record = box.closest("[data-record]")?.dataset.record;
  view(() => redraw(box, load(form.name).filter((entry) => entry.record === record).map((entry) => receipt(form, entry))));
}

const activityRow = (form, entry) => {
  const names = [entry.item, entry.items].flat();
  const ids = [entry.record, ...(entry.lines ?? []).map(({ id }) => id)];
  const about = SITE.records.filter(({ id, name }) => ids.includes(id) || names.includes(name));
  return make("tr", {},
    make("th", { scope: "row" }, entry.reference),
    make("td", {}, form.receipt.title),
    make("td", {}, about.map((record) => make("div", {}, linkTo(record)))),
    make("td", {}, showDay(SITE.today)));
};

for (const box of all(".w-recent")) {
  view(() => {
    const numbered = Object.values(SITE.forms).filter((form) => form.receipt.code);
    const rows = numbered.flatMap((form) => load(form.name).map((entry) => activityRow(form, entry)));
    box.hidden = !rows.length;
    redraw(one("tbody", box), rows);
  });
}
