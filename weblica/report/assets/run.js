// A run's report. The address is its whole state: `#summary`, `#list?FILTERS` or `#episode?FILTERS&in=B&task=T&attempt=N`.
{
  const BATCH = 100;
  const OUTCOMES = ["success", "failure", "environment error", "unjudged"];
  const ORDER = [...OUTCOMES, "won", "lost", "tied", "both failed", "no verdict", "easy", "medium", "hard", "unknown"];
  const TONES = { success: "good", won: "good", failure: "bad", lost: "bad", "environment error": "warn", "no verdict": "warn" };
  const ATTEMPTS = ["attempt", "against"];
  const one = (selector) => document.querySelector(selector), all = (selector) => [...document.querySelectorAll(selector)];
  const { names, tasks, scripts } = JSON.parse(one("#index").textContent);
  const [controls, headings, body, more] = [all("#filters [name]"), all("#rows th"), one("#rows tbody"), one("#more")];
  const two = names.length > 1, title = document.title;

  const wins = (episodes) => episodes.filter(({ outcome }) => outcome === "success").length;
  const scored = (episodes) => wins(episodes) + episodes.filter(({ outcome }) => outcome === "failure").length;
  const rate = (episodes) => (scored(episodes) ? wins(episodes) / scored(episodes) : -1);
  const taskRow = (task) => {
    const episodes = task.sides.flat(), [ours, theirs] = task.sides.map(rate);
    const answer = episodes.map((episode) => episode.answer).join(" ");
    const reason = episodes.find((episode) => episode.reason)?.reason;
    return { ...task, ours, theirs, answer, reason, flag: [...new Set(episodes.flatMap(({ flag }) => flag))] };
  };
  const rows = two ? tasks.map(taskRow) : tasks.flatMap((task) => task.sides[0].map((episode) => ({ ...task, ...episode })));
  let state, listedFor, matches, drawn, listScroll = 0;

  const address = (view, changes = {}) => {
    const entries = Object.entries({ ...state, ...changes }).filter(([, value]) => value);
    return `#${view}${entries.length ? "?" : ""}${new URLSearchParams(entries)}`;
  };
  const listAddress = (changes) => address("list", { in: "", task: "", attempt: "", against: "", ...changes });
  const rowAddress = (row) => address("episode", { in: row.benchmark, task: row.id, attempt: row.attempt, against: "" });
  const link = (href, className, ...children) => Object.assign(make("a", className, ...children), href && { href });

  // The list

  const collator = new Intl.Collator("en", { numeric: true });
  const comparing = (name) => {
    if (["outcome", "standing", "difficulty"].includes(name)) return (a, b) => ORDER.indexOf(a) - ORDER.indexOf(b);
    return typeof rows[0]?.[name] === "number" ? (a, b) => a - b : collator.compare;
  };
  const record = (episodes) => {
    const beside = episodes.length - scored(episodes);
    return [`${wins(episodes)} of ${scored(episodes)}`, beside && make("div", "quiet small", `${beside} not scored`)];
  };
  const cell = (row, name) => {
    if (name === "outcome" || name === "standing") return make("td", "", tag(row[name], TONES[row[name]]));
    if (name === "ours" || name === "theirs") return make("td", "figure", record(row.sides[+(name === "theirs")]));
    if (typeof row[name] === "number") return make("td", "figure", row[name].toLocaleString("en"));
    if (name !== "instruction") return make("td", "quiet", row[name]);
    return make("td", "wide", link(rowAddress(row), "", row.instruction),
      row.reason && make("div", "quiet small reason", row.reason),
      make("div", "tags", row.skill.map((skill) => tag(skill)), row.flag.map((flag) => tag(flag, "warn"))));
  };
  const drawMore = () => {
    const next = matches.slice(drawn, (drawn += BATCH));
    body.append(...next.map((row) => make("tr", "", headings.map((heading) => cell(row, heading.dataset.column)))));
    more.hidden = drawn >= matches.length;
  };
  const searched = (row) => (row.text ??= [row.instruction, row.id, row.site, row.answer, row.reason, ...row.skill].join(" ").toLowerCase());

  const list = () => {
    if (listedFor === listAddress()) return;
    [listedFor, listScroll, drawn] = [listAddress(), 0, 0];
    const fits = searchFor(state.words ?? ""), chosen = controls.map(({ name }) => name).filter((name) => name !== "words" && state[name]);
    matches = rows.filter((row) => chosen.every((name) => [row[name]].flat().includes(state[name])) && fits(searched(row)));
    const [, minus, column] = (state.sort ?? "").match(/^(-?)(.*)/), compare = comparing(column);
    if (column) matches.sort((a, b) => (minus ? -1 : 1) * compare(a[column], b[column]));
    for (const heading of headings) heading.ariaSort = heading.dataset.column !== column ? null : minus ? "descending" : "ascending";
    for (const control of controls) {
      const value = state[control.name] ?? "";
      if (control.options && ![...control.options].some((option) => option.value === value)) control.add(new Option(value, value));
      if (control.value !== value) control.value = value;
      if (control.options) control.hidden = !value && control.length <= (control.name === "flag" ? 1 : 2);
    }
    one("#tally").value = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    body.replaceChildren();
    drawMore();
  };
  const change = (changes) => {
    history.replaceState(null, "", listAddress(changes));
    route();
  };

  // An episode. Its parts are HTML that the report's templates wrote and escaped.

  const loading = [];
  const part = async ([script, place]) => {
    loading[script] ??= new Promise((resolve, reject) => {
      const element = Object.assign(document.createElement("script"), { src: scripts[script] });
      element.onload = () => resolve(element.parts);
      element.onerror = () => {
        delete loading[script];
        reject(new Error(`Cannot load ${decodeURI(scripts[script])}. Keep that folder beside this page, and reload.`));
      };
      document.head.append(element);
    });
    return Object.assign(make("div", ""), { innerHTML: (await loading[script])[place] });
  };
  // Unless the address says otherwise, each side shows an attempt that explains the standing.
  const attemptOf = (task, side) => {
    const episodes = task.sides[side], asked = state[ATTEMPTS[side]];
    if (asked) return episodes.find(({ attempt }) => attempt === +asked);
    const telling = { won: ["success", "failure"], lost: ["failure", "success"] }[task.standing]?.[side];
    return episodes.find(({ outcome }) => outcome === telling) ?? episodes[0];
  };
  const attempts = (task, side, shown) => make("div", "attempts",
    two && make("h3", `name side-${side + 1}`, names[side]),
    task.sides[side].length > 1 && make("span", "quiet small", "Attempt"),
    task.sides[side].length > 1 ? task.sides[side].map((episode) => Object.assign(
      link(address("episode", { [ATTEMPTS[side]]: episode.attempt }), `tag ${TONES[episode.outcome] ?? ""}`, `${episode.attempt}`),
      { title: episode.outcome, ariaCurrent: episode === shown })) : []);
  const neighbours = (task, { attempt }) => {
    const place = matches.findIndex((row) => row.sides === task.sides && (two || row.attempt === attempt));
    const step = (by, label) => link(place >= 0 && matches[place + by] && rowAddress(matches[place + by]), "", label);
    return make("div", "neighbours", link(listAddress(), "", "← The list"), step(-1, "Previous"),
      place >= 0 && make("span", "quiet", `${(place + 1).toLocaleString("en")} of ${matches.length.toLocaleString("en")}`), step(1, "Next"));
  };

  const episodeView = async () => {
    const task = tasks.find(({ benchmark, id }) => benchmark === (state.in ?? "") && id === state.task);
    const shown = task?.sides.map((_, side) => attemptOf(task, side));
    if (!shown?.every(Boolean)) throw new Error("This report has no such episode.");
    document.title = `${task.id} · ${title}`;
    const top = neighbours(task, shown[0]), choices = shown.map((episode, side) => attempts(task, side, episode));
    const [about, ...films] = await Promise.all([task, ...shown].map((each) => part(each.part)));
    const tags = [task.benchmark, task.site, task.difficulty !== "unknown" && task.difficulty, ...task.skill];
    const sides = make("div", two ? "sides compared" : "sides", films.map((film, side) => make("section", "", choices[side], ...film.children)));
    const longest = Math.max(...[...sides.children].map((side) => side.querySelectorAll(".frame").length));
    sides.style.setProperty("--frame-rows", Math.ceil(longest / 2) || 1);
    return [top,
      make("header", "lead", make("h1", "", task.instruction),
        make("div", "tags", two && tag(task.standing, TONES[task.standing]), [...new Set(tags)].map((text) => text && tag(text))), about),
      sides];
  };
  const showEpisode = async () => {
    const asked = location.hash;
    const content = await episodeView().catch(({ message }) => [make("p", "notice bad lead", message)]);
    if (asked !== location.hash) return;
    one("[data-view=episode]").replaceChildren(...content);
    scrollTo(0, 0);
  };

  const route = () => {
    const [, asked, query] = location.hash.match(/^#?([^?]*)\??(.*)/);
    const view = ["list", "episode"].includes(asked) ? asked : "summary";
    if (!one("[data-view=list]").hidden) listScroll = scrollY;
    state = Object.fromEntries(new URLSearchParams(query));
    document.title = title;
    one("#enlarged").close();
    if (view !== "episode") one("[data-view=episode]").replaceChildren();
    for (const each of all("[data-view]")) each.hidden = each.dataset.view !== view;
    for (const each of all("nav a")) each.ariaCurrent = (each.id === "to-list") === (view !== "summary");
    if (view === "summary") return scrollTo(0, 0);
    list();
    one("#to-list").href = listAddress();
    if (view === "list") scrollTo(0, listScroll);
    else showEpisode();
  };

  for (const control of controls) {
    const values = control.options ? [...new Set(rows.flatMap((row) => row[control.name]))].filter(Boolean) : [];
    for (const value of values.sort(comparing(control.name))) control.add(new Option(value, value));
    control.addEventListener("input", () => change({ [control.name]: control.value }));
  }
  for (const heading of headings) {
    const { column } = heading.dataset;
    heading.addEventListener("click", () => change({ sort: state.sort === column ? `-${column}` : column }));
  }
  more.addEventListener("click", drawMore);
  history.scrollRestoration = "manual";
  addEventListener("hashchange", route);
  route();
}
