// Fields that suggest values for what is typed. Only a suggestion can be their value, which is always a list.
const MOST_SUGGESTIONS = 8;
const takesMany = (field) => SITE.widgets.autocomplete === "tags" && field.dataset.field === "items";
const specOf = (field) => SITE.forms[field.closest("form").dataset.form].fields.find(({ name }) => name === field.dataset.field);
const hasStrayText = (field) => SITE.widgets.autocomplete === "tags" && one("input", field).value.trim() !== "";

const takeSuggestion = (field, value) => {
  setOpen(one(".w-drop", field), false);
  setValue(field, takesMany(field) ? [...new Set([...valueOf(field), value])] : [value]);
};

painters.suggest = (field, values) => {
  const tagged = SITE.widgets.autocomplete === "tags";
  one("input", field).value = tagged || one(".w-opener", field) ? "" : values[0] ?? "";
  const tag = (value) => button(`${value} ×`, () => setValue(field, values.filter((other) => other !== value)), {
    class: "chip", "aria-label": `${SITE.labels.remove} ${value}`,
  });
  redraw(one(".w-tags", field), tagged && values.map(tag));
  redraw(one("[role=listbox]", field), note("Type a few letters."));
};

on("input", "[data-control=suggest]", (field, { target: box }) => {
  const { options, groups } = specOf(field);
  const [typed, drop] = [fold(box.value), one(".w-drop", field)];
  if (["plain", "grouped"].includes(SITE.widgets.autocomplete)) picked.delete(field);
  const option = (index) => button(options[index], () => takeSuggestion(field, options[index]), { class: false, role: "option", "data-option": index });
  const starts = (index) => fold(options[index]).startsWith(typed);
  const found = [...options.keys()].filter((index) => typed && fold(options[index]).includes(typed))
    .sort((a, b) => starts(b) - starts(a)).slice(0, MOST_SUGGESTIONS);
  const grouped = () => [...Map.groupBy(found, (index) => groups[index])]
    .map(([name, within]) => make("div", { role: "group", "aria-label": name }, make("strong", {}, name), within.map(option)));
  const rows = SITE.widgets.autocomplete === "grouped" ? grouped() : found.map(option);
  redraw(one("[role=listbox]", field), rows.length ? rows : note(typed ? "No matches." : "Type a few letters."));
  setOpen(drop, true);
});

// A suggestion that is typed out in full counts as taken. This runs before the form is checked.
on("submit", "[data-form]", (form) => {
  for (const field of all("[data-control=suggest]", form)) {
    const typed = specOf(field).options.find((option) => fold(option) === fold(one("input", field).value));
    if (typed) takeSuggestion(field, typed);
  }
});

on("keydown", "[data-control=suggest] input", (box, event) => {
  const first = one(":popover-open [role=option]", box.closest(".w-drop"));
  if (event.key !== "Enter" || !first) return;
  event.preventDefault();
  first.click();
});
