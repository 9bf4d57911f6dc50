// What the control at a point is called: a field by its label, and a button or a link by its text.
([x, y]) => {
  const at = x === null ? document.activeElement : document.elementFromPoint(x, y);
  const control = at?.closest("a, button, input, select, textarea, label, summary, [role=button]") ?? at;
  if (!control) return "{}";
  const isButton = control.matches("[type=submit], [type=button]");
  const isField = control.matches("input, select, textarea") && !isButton;
  const names = isField ? [control.labels?.[0]?.innerText, control.ariaLabel, control.placeholder] : [control.innerText, control.textContent, control.value];
  const label = [...names, control.ariaLabel, control.title].find((each) => each?.trim()) ?? "";
  const opens = control.matches("summary, [aria-haspopup], [aria-expanded]");
  const role = opens ? "menu" : control.matches("a, label, [type=radio], [type=checkbox]") ? "choice" : "button";
  return JSON.stringify({ label: label.trim().split("\n")[0].replace(/\s+/g, " ").replace(/[\s:*]+$/, "").toWellFormed(), role });
}
