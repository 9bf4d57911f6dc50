// Reading, setting and checking one field. Widgets that are not native controls keep their value in `picked`.
const picked = new Map();
const painters = {};  // by control: draws a field of that kind from its value

const showDay = (day) => {
  const [year, month, number] = day.split("-").map(Number);
  const parts = { day: number, year, month: SITE.months[month - 1], "month:.3": SITE.months[month - 1].slice(0, 3) };
  return SITE.dateStyle.replace(/{(.*?)}/g, (_, part) => parts[part]);
};
const showValue = (control, value) => {
  if (control === "checkbox") return value ? "Yes" : "No";
  if (control === "date" || control === "range") return value ? value.split("/").map(showDay).join(" to ") : "";
  return [value].flat().join("; ");
};

const valueOf = (field) => {
  const { control } = field.dataset;
  if (control in painters) return picked.get(field) ?? (control === "suggest" ? [] : "");
  if (control === "checkbox") return one("input", field).checked;
  if (one("[type=radio]", field)) return one(":checked", field)?.value ?? "";
  const text = one("input, select, textarea", field).value;
  return control === "select" ? text : text.trim();
};

// The value without what makes no difference: the spacing of a phone number, or a full stop at the end of a text.
const plainValueOf = (field) => {
  const [value, { control }] = [valueOf(field), field.dataset];
  if (control === "tel") return value.replace(/[^+\d]/g, "");
  return control === "text" || control === "textarea" ? value.replace(/\.$/, "") : value;
};

const setValue = (field, value) => {
  const { control, label } = field.dataset;
  if (control in painters) {
    picked.set(field, value);
    const shown = showValue(control, valueOf(field)) || "Choose…";
    const opener = one(".w-opener", field);
    if (opener) [opener.textContent, opener.ariaLabel] = [shown, `${label}: ${shown}`];
    painters[control](field, valueOf(field));
  } else if (control === "checkbox") one("input", field).checked = Boolean(value);
  else if (one("[type=radio]", field)) for (const radio of all("input", field)) radio.checked = radio.value === value;
  else one("input, select, textarea", field).value = value ?? "";
  one(".w-error", field).textContent = "";
};

const EMAIL = /^[\p{L}\p{N}_%+'-]+(\.[\p{L}\p{N}_%+'-]+)*@([\p{L}\p{N}]+(-+[\p{L}\p{N}]+)*\.)+\p{L}{2,}$/u;
const PHONE = /^\(?\+?([ ().\/-]*\d){7,15}$/;

const problemOf = (field) => {
  const [value, { control }] = [valueOf(field), field.dataset];
  if (!("required" in field.dataset)) return "";
  if (control === "checkbox") return value ? "" : "Tick this box to go on.";
  if (control === "suggest") return value.length && !hasStrayText(field) ? "" : "Choose one of the suggestions.";
  if (control === "range") return value.includes("/") ? "" : "Choose a first and a last day.";
  if (control === "tel") return PHONE.test(value) ? "" : "Enter a number of 7 to 15 digits.";
  if (control === "email") return EMAIL.test(value) ? "" : "Enter an address such as name@example.com.";
  if (!value) return "This is required.";
  return /[\p{L}\p{N}]/u.test(value) || !control.startsWith("text") ? "" : "Enter at least one word.";
};

const isValid = (box) => {
  const fields = all("[data-field]", box);
  for (const field of fields) one(".w-error", field).textContent = problemOf(field);
  const wrong = fields.find(problemOf);
  if (wrong) one("input, select, textarea, button:enabled", wrong).focus();
  return !wrong;
};
on("input", "[data-field]", (field) => (one(".w-error", field).textContent = ""));

painters.listbox = (field, value) => {
  for (const option of all("[role=option]", field)) option.ariaSelected = option.value === value;
};
on("click", "[data-control=listbox] [role=option]", (option) => {
  setValue(option.closest("[data-field]"), option.value);
  setOpen(option.closest(".w-drop"), false);
});
