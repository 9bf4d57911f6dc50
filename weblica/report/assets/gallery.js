// The gallery of sites. Only some cards are ever drawn, and a site's tasks only when it is opened.
// The address is its whole state: `#words=W&skill=S&band=B&reason=R&site=N`.
{
  const BATCH = 60;
  const [filter, tally, cards, more, dialog, data] = ["filter", "tally", "sites", "more", "site", "exhibits"]
    .map((id) => document.getElementById(id));
  const chips = [...document.querySelectorAll("[data-facet]")];
  const sites = JSON.parse(data.textContent);
  let state, fits, matches, drawn;

  // A task or a rejection is searched together with its site's description.
  const lower = (...parts) => parts.flat().join(" ").toLowerCase();
  const described = (site) => lower(site.name, site.category, site.style, site.snapshot, site.failure && "given up");
  const tasksOf = (site) => state.reason ? [] : site.tasks.filter((task) =>
    (!state.skill || task.skills.includes(state.skill)) && (!state.band || task.band === state.band)
    && fits((task.text ??= lower(described(site), task.id, task.instruction, task.skills, task.band))));
  const rejectedOf = (site) => state.skill || state.band ? [] : site.rejected.filter(([instruction, reason]) =>
    (!state.reason || reason === state.reason) && fits(lower(described(site), instruction, reason)));
  const isListed = (site) => site.tasks.length || site.rejected.length
    ? tasksOf(site).length || rejectedOf(site).length
    : !state.skill && !state.band && !state.reason && fits(described(site));

  const share = (part, whole, thing) => (part === whole ? "" : `${part.toLocaleString("en")} of `) + count(whole, thing);
  const picture = (site) =>
    site.picture ? Object.assign(make("img", ""), { src: site.picture, alt: "" }) : make("span", "blank", "No screen");
  const about = (site, ...extra) => {
    const [tasks, rejected] = [tasksOf(site).length, rejectedOf(site).length];
    return make("div", "about",
      make("h3", "", site.name), make("span", "", site.category), make("span", "quiet", site.style),
      make("div", "tags",
        site.failure ? tag("given up", "bad") : !state.reason && tag(share(tasks, site.tasks.length, "task"), "good"),
        rejected && tag(`${rejected} rejected`, "warn"),
        site.skills.map((skill) => tag(skill))),
      extra);
  };

  const sentence = (spans) => spans.map(([text, isValue]) => (isValue ? make("code", "value", text) : text));
  const action = ([verb, what, where]) => [make("b", "", verb), " ", make("bdi", "typed", what), " ", make("code", "quiet", where)];
  const numbered = (title, items) =>
    items.length ? [make("dt", "", title), make("dd", "", make("ol", "", items.map((item) => make("li", "", item))))] : [];
  const taskRow = (task) => make("details", "task",
    make("summary", "",
      make("span", "tags", task.skills.map((skill) => tag(skill)), task.band && tag(`${task.band} · ${task.difficulty}`, "warn"),
        task.proven && tag("proven", "good"), task.solution.length && tag(count(task.solution.length, "step"))),
      task.instruction),
    make("dl", "",
      numbered("Setup", task.setup.map(action)),
      numbered("Checks", task.checks.map(sentence)),
      numbered("Solution", task.solution.map(action)),
      make("dt", "", "Id"), make("dd", "code", task.id)));
  const rejectedRow = ([instruction, reason, detail]) =>
    make("div", "task", make("span", "tags", tag(reason, "bad")), instruction, make("div", "code quiet", detail));
  const section = (title, rows, all) =>
    all.length ? [make("h2", "", title, make("small", "", `${rows.length} of ${all.length}`)), ...rows] : [];

  const remember = (changes) => {
    state = { ...state, ...changes };
    history.replaceState(null, "", `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`);
  };
  const open = (site) => {
    const close = Object.assign(make("button", "tag", "Close"), { onclick: () => dialog.close() });
    dialog.replaceChildren(
      make("header", "", picture(site), about(site, make("code", "quiet", site.snapshot)), close),
      ...[site.failure, ...site.faults].filter(Boolean).map((text) => make("p", "notice", text)),
      ...section("Tasks", tasksOf(site).map(taskRow), site.tasks),
      ...section("Rejected", rejectedOf(site).map(rejectedRow), site.rejected));
    remember({ site: sites.indexOf(site) + 1 });
    dialog.showModal();
  };
  const drawMore = () => {
    for (const site of matches.slice(drawn, (drawn += BATCH))) {
      cards.append(Object.assign(make("button", "card exhibit", picture(site), about(site)), { onclick: () => open(site) }));
    }
    more.hidden = drawn >= matches.length;
  };
  const redraw = () => {
    fits = searchFor(state.words ?? "");
    matches = sites.filter(isListed);
    const total = (part) => sites.reduce((sum, site) => sum + part(site).length, 0);
    const items = state.reason
      ? share(total(rejectedOf), total((site) => site.rejected), "rejection")
      : share(total(tasksOf), total((site) => site.tasks), "task");
    tally.value = `${share(matches.length, sites.length, "site")}, ${items}`;
    for (const chip of chips) chip.ariaPressed = state[chip.dataset.facet] === chip.value;
    drawn = 0;
    cards.replaceChildren();
    drawMore();
  };
  const change = (changes) => {
    remember(changes);
    redraw();
  };
  const route = () => {
    state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    filter.value = state.words ?? "";
    redraw();
    if (sites[state.site - 1]) open(sites[state.site - 1]);
    else dialog.close();
  };

  for (const chip of chips) {
    const { facet } = chip.dataset;
    const excluded = facet === "reason" ? { skill: "", band: "" } : { reason: "" }; // a rejection has no skill or band
    chip.addEventListener("click", () => change({ ...excluded, [facet]: state[facet] === chip.value ? "" : chip.value }));
  }
  filter.addEventListener("input", () => change({ words: filter.value }));
  more.addEventListener("click", drawMore);
  dialog.addEventListener("close", () => remember({ site: "" }));
  addEventListener("hashchange", route);
  route();
}
