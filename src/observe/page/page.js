// The findings, the list of steps, the keyboard, and the polling that keeps a live page current.

const ROW_HEIGHT = 26;
/** A live page starts afresh from its newer half once it holds this many. */
const MAX_EVENTS = 240000;
const POLL_MS = 1000;

/** @type {(id: string) => any} */
const $ = (id) => document.getElementById(id);

const [head, saved] = JSON.parse($("data").textContent);
let model = new Model(head.partitions);
/** @type {TraceEvent[]} The steps that pass the filters. */
let steps = [];
/** @type {TraceEvent | undefined} */
let selected;

/** @type {(phrase: Phrase) => HTMLElement} */
const say = ([text, tone = ""]) => element("span", tone, text);

/** @type {(label: string, onclick: () => void) => HTMLElement} */
const button = (label, onclick) => Object.assign(element("button", "", label), { onclick });

/** @param {{findings: TraceEvent[], counts: Record<string, any>}} report */
function showReport({ findings, counts }) {
  const refusals = Object.entries(counts.refusals).map(([error, count]) => `${count} refused with ${error}`);
  const totals = [
    [counts.deduplicated, "retry deduplicated", "retries deduplicated"],
    [counts.commits, "commit"],
    [counts.aborts, "abort"],
    [counts.faults_fired, "fault fired", "faults fired"],
  ].filter(([count]) => count > 0);
  const appends = `${counted(counts.records, "record")} in ${counted(counts.appends, "append")}`;
  $("counts").textContent = [...(findings.length ? [counted(findings.length, "finding")] : []), appends, ...totals.map((total) => counted(...total)), ...refusals].join(" · ");
  const item = (tone, title, text, ...rest) => element("li", tone, element("b", "", title), say([text]), ...rest);
  // One of each kind comes first, so that many of one do not hide the others.
  const leads = (finding, index) => finding.kind !== findings[index - 1]?.kind;
  const ordered = [...findings.filter(leads), ...findings.filter((finding, index) => !leads(finding, index))];
  const { command, faults = [], failures = [] } = head.judgement ?? {};
  const step = (seq) => (seq && seq >= model.events[0]?.seq ? button(`step ${seq}`, () => jumpTo(seq)) : "");
  // A finding that failed the run is shown once, among the reasons.
  const tells = (text) => (finding) => text.startsWith(finding.explanation);
  const reasons = failures.map(([title, text]) => item("bad", title, text, step(findings.find(tells(text))?.seq)));
  const others = ordered.filter((finding) => !failures.some(([, text]) => tells(text)(finding)));
  const tone = (kind) => (["unfired-fault", "unacknowledged", "dirty-read"].includes(kind) ? "open" : "bad");
  const items = [...reasons, ...others.map(({ kind, explanation, seq }) => item(tone(kind), kind, explanation, step(seq)))];
  const clean = item("good", "No findings", "Nothing is duplicated, lost or unacknowledged, and no transaction is open.");
  const run = `The run of “${command}”, with ${faults.length ? `the fault ${faults.join(" and the fault ")}` : "no fault"}`;
  const verdict = command ? [item(failures.length ? "bad" : "good", failures.length ? "Failed" : "Passed", run)] : [];
  $("findings").replaceChildren(...verdict, ...(items.length ? items : [clean]));
}

/** @type {(select: HTMLSelectElement, names: Set<string>) => void} */
function offer(select, names) {
  const offered = new Set([...select.options].map((option) => option.value));
  for (const name of [...names].sort()) {
    if (!offered.has(name)) select.add(new Option(visible(name), name));
  }
}

function filter() {
  const [topic, client, routine] = [$("topic").value, $("client").value, $("routine").checked];
  const isRoutine = (e) => e.request && (e.event.startsWith("follower") || e.event === "high-watermark");
  // An action that names no topic, such as stopping a broker, concerns them all.
  const isOnTopic = (e) =>
    e.event === "action"
      ? (/ topic=(\S+)/.exec(e.words)?.[1] ?? topic) === topic
      : model.places(e).some((place) => place.slice(0, place.lastIndexOf("/")) === topic);
  steps = model.events.filter((e) => (!client || e.client_id === client) && (routine || !isRoutine(e)) && (!topic || isOnTopic(e)));
  const dropped = (model.events[0]?.seq ?? 1) - 1;
  const part = steps.length < model.events.length ? `${steps.length.toLocaleString("en")} of ` : "";
  $("shown").textContent = part + counted(model.events.length, "step") + (dropped ? `; ${counted(dropped, "earlier one")} dropped` : "");
  $("rows").style.height = `${steps.length * ROW_HEIGHT}px`;
}

/** Only the rows in view exist, so the length of the trace costs nothing. */
function showRows() {
  const first = Math.max(0, Math.floor($("steps").scrollTop / ROW_HEIGHT) - 2);
  const inView = steps.slice(first, first + Math.ceil($("steps").clientHeight / ROW_HEIGHT) + 4);
  const rows = inView.map((e, index) => {
    const seconds = ((e.time_ms - model.events[0].time_ms) / 1000).toFixed(3);
    const cells = [[`${e.seq}`], [seconds], [actor(e, model)], happened(e, model), told(e, model)].map(say);
    cells.forEach((cell) => (cell.title = cell.textContent));
    const row = element("div", e.request && e.request === selected?.request ? "row related" : "row", ...cells);
    row.style.top = `${(first + index) * ROW_HEIGHT}px`;
    return Object.assign(row, { id: `step-${e.seq}`, role: "option", ariaSelected: e === selected, onmousedown: () => select(e) });
  });
  $("rows").replaceChildren(...rows);
}

/**
 * The partitions to offer for a step. One that concerns none borrows from its neighbours, so that the picture stays put.
 * @type {(e: TraceEvent) => string[]}
 */
function placesNear(e) {
  const known = (step) => model.places(step).filter((place) => model.state(place, e.seq));
  const index = indexAt(steps, e.seq);
  for (let back = index; back >= 0; back--) {
    const places = known(steps[back]);
    if (places.length) return places;
  }
  return [];
}

/** @type {(e: TraceEvent | undefined, place: string | undefined) => void} */
function showPartition(e, place) {
  const state = model.state(place, e?.seq);
  $("caption").textContent = state ? `${place} after step ${e.seq}` : "";
  $("knows").replaceChildren(e ? say(knows(e, state, model)) : "");
  $("readable").textContent = state && !state.deleted ? `${place}: ${readable(state)}` : "–";
  $("legend").hidden = !state || state.deleted;
  if ($("legend").hidden) {
    $("picture").replaceChildren(say([state ? "It has been deleted." : "No partition to show at this step.", "quiet"]));
    return;
  }
  const write = model.requests.get(e.request)?.writes.find((write) => placeOf(write) === place && write.seq <= e.seq);
  const focus = e.event === "marker" ? e.offset : write?.offset;
  $("picture").replaceChildren(picture(state, focus, (broker) => model.isStopped(broker, e.seq)));
}

/** @param {TraceEvent | undefined} e */
function select(e) {
  selected = e;
  const places = e ? placesNear(e) : [];
  showPartition(e, places[0]);
  $("partitions").replaceChildren(...(places.length > 1 ? places.slice(0, 50) : []).map((place) => button(place, () => showPartition(e, place))));
  const [text, tone] = e ? happened(e, model) : ["No step to show.", "quiet"];
  $("happened").replaceChildren(say(text ? [text, tone === "quiet" ? "" : tone] : ["Nothing changes at this step.", "quiet"]));
  $("json").textContent = JSON.stringify(e, null, 1)?.split("\n").map(visible).join("\n") ?? "";
  $("steps").setAttribute("aria-activedescendant", `step-${e?.seq}`);
  showRows();
}

/** @type {(index: number, centre?: boolean) => void} */
function moveTo(index, centre = false) {
  index = Math.max(0, Math.min(steps.length - 1, index));
  const [list, top] = [$("steps"), index * ROW_HEIGHT];
  if (centre) list.scrollTop = top - Math.floor((list.clientHeight / ROW_HEIGHT) * 0.7) * ROW_HEIGHT;
  else list.scrollTop = Math.max(Math.min(list.scrollTop, top), top + ROW_HEIGHT - list.clientHeight);
  select(steps[index]);
}

/** @param {number} seq */
function jumpTo(seq) {
  if (steps[indexAt(steps, seq)]?.seq !== seq) {
    [$("topic").value, $("client").value, $("routine").checked] = ["", "", true];
    filter();
  }
  moveTo(indexAt(steps, seq), true);
}

/** @param {KeyboardEvent} press */
function onKey(press) {
  if (press.target.tagName === "SELECT" || press.ctrlKey || press.metaKey || press.altKey) return;
  const index = indexAt(steps, selected?.seq ?? 0);
  const page = Math.floor($("steps").clientHeight / ROW_HEIGHT);
  const moves = { ArrowDown: 1, ArrowRight: 1, j: 1, ArrowUp: -1, ArrowLeft: -1, k: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
  if (press.key === "n" || press.key === "p") {
    const next = press.key === "n"
      ? steps.findIndex((e, other) => other > index && isTrouble(e, model))
      : steps.findLastIndex((e, other) => other < index && isTrouble(e, model));
    if (next >= 0) moveTo(next, true);
  } else if (press.key in moves) moveTo(index + moves[press.key]);
  else return;
  press.preventDefault();
}

/** @param {TraceEvent[]} events */
function take(events) {
  events.forEach((e) => model.add(e));
  offer($("topic"), model.topics);
  offer($("client"), model.clients);
  filter();
}

/** @type {(path: string) => Promise<string>} */
async function ask(path) {
  const answer = await fetch(path);
  if (!answer.ok) throw new Error(`${path}: ${answer.status}`);
  return answer.text();
}

/** @param {number} round */
async function refresh(round) {
  const last = model.events.at(-1)?.seq ?? 0;
  let events = (await ask(`v1/trace?since=${last}`)).split("\n").filter(Boolean).map((line) => JSON.parse(line));
  if (events.length) {
    const following = !selected || selected === steps.at(-1);
    const gap = events[0].seq > last + 1;
    if (gap || model.events.length + events.length > MAX_EVENTS) {
      events = (gap ? events : model.events.concat(events)).slice(-MAX_EVENTS / 2);
      model = new Model(JSON.parse(await ask("v1/state")).partitions);
    }
    const afresh = !model.events.length;
    take(events);
    if (following) moveTo(Infinity);
    else if (afresh) moveTo(indexAt(steps, selected.seq), true);
    else select(selected);
  }
  // Adding a rule, or a transaction growing older, changes the report without an event.
  if (!events.length && round % 5) return;
  const report = JSON.parse(await ask(`v1/report?identity=${encodeURIComponent(head.identity)}`));
  // Another cluster has taken over the port.
  if (report.counts.events < last) location.reload();
  const following = selected && selected === steps.at(-1);
  showReport(report);
  // More findings leave less room for the steps.
  if (following && events.length) moveTo(Infinity);
}

/** @param {number} round */
async function poll(round) {
  const [started, [box, label]] = [performance.now(), $("live").children];
  if (box.checked && !document.hidden) {
    label.textContent = await refresh(round).then(() => "live", () => "the cluster does not answer");
  }
  // An open page must not slow a busy cluster down.
  setTimeout(poll, Math.max(POLL_MS, 5 * (performance.now() - started)), round + 1);
}

function start() {
  const swatch = ([status, name]) => element("span", "", element("span", `cell ${status}`), name);
  $("legend").append(...Object.entries(LEGEND).map(swatch));
  take(saved.splice(0));
  showReport(head.report);
  for (const id of ["topic", "client", "routine"]) {
    $(id).onchange = () => {
      filter();
      moveTo(indexAt(steps, selected?.seq ?? 0), true);
    };
  }
  $("steps").onscroll = window.onresize = showRows;
  document.onkeydown = onKey;
  window.onhashchange = () => jumpTo(Number(location.hash.slice(1)) || 0);
  // It opens where the story is: at the step in the address, the first finding, or the first reply that went wrong.
  const finding = head.report.findings.find(({ seq }) => seq !== null && seq >= steps[0]?.seq);
  const fault = steps.find((e) => e.event === "fault" && e.effect !== "observe");
  const ending = model.requests.get(fault?.request)?.response ?? fault ?? steps.at(-1);
  jumpTo(Number(location.hash.slice(1)) || (finding ?? ending)?.seq || 0);
  $("live").hidden = !head.live;
  if (head.live) setTimeout(poll, POLL_MS, 1);
}

start();
