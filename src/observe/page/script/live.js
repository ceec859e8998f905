// Keeps a live page current, without disturbing its reader.

const POLL_MS = 1000;
const LONGEST_PAUSE_MS = 4000;
/** After so long without an answer, the page no longer calls itself live. */
const SILENCE_MS = 3000;
/** The page takes the cluster's own choice of steps again once it is this far behind, or holds this many. */
const MAX_NEWS = 50000;
const MAX_EVENTS = 240000;
/** Then it keeps so many on either side of what its reader looks at. */
const KEPT_EVENTS = 1000;

/** @type {Set<number>} The steps of findings that it has asked for. */
const soughtSteps = new Set();

/** @type {(path: string) => Promise<string>} */
async function ask(path) {
  const answer = await fetch(path);
  if (!answer.ok) throw new Error(`${path}: ${answer.status}`);
  // Another cluster has taken over the port, so this page is at its end.
  if (answer.headers.get("klamm-id") !== head.live) await new Promise(() => location.reload());
  return answer.text();
}

/** @returns {TraceEvent | undefined} */
const topStep = () => steps[Math.floor($("steps").scrollTop / rowHeight())];

/** @returns {Promise<[head: any, events: TraceEvent[]]>} */
async function askForPage() {
  const page = new DOMParser().parseFromString(await ask(location.pathname + location.search), "text/html");
  const [fresh, events] = await dataOf(page);
  const bySeq = new Map(events.map((e) => [e.seq, e]));
  for (const seen of isFollowing && isAtEnd() ? [] : [selected, topStep()]) {
    const index = indexAt(model.events, seen?.seq);
    const near = model.events.slice(Math.max(0, index - KEPT_EVENTS), index + KEPT_EVENTS);
    near.filter((e) => e.event !== "gap").forEach((e) => bySeq.set(e.seq, e));
  }
  return [fresh, [...bySeq.values()].sort((a, b) => a.seq - b.seq)];
}

/** @type {(events: TraceEvent[], report: any, fresh?: any) => void} */
function update(events, report, fresh) {
  const follows = !selected || (isFollowing && isAtEnd() && getSelection().isCollapsed);
  const [top, before] = [topStep(), $("steps").scrollTop];
  if (fresh) model = new Model(fresh);
  take(events, report);
  if (events.length) listSteps();
  if (follows) return moveTo(Infinity);
  selected = itemAt(steps, selected.seq) ?? steps[0];
  showDetails();
  showRows();
  const after = Math.max(0, indexAt(steps, top?.seq)) * rowHeight() + (before % rowHeight());
  if (Math.abs(after - before) >= 1) $("steps").scrollTop = after;
}

/** @param {number} round */
async function refresh(round) {
  const last = model.lastSeq;
  const events = (await ask(`v1/trace?since=${last}&limit=${MAX_NEWS}`)).split("\n").filter(Boolean).map((line) => JSON.parse(line));
  // Adding a rule, or a transaction growing older, changes the report without an event.
  if (!events.length && round % 5) return;
  const isBehind = events[0]?.seq > last + 1 || events.length === MAX_NEWS || model.events.length > MAX_EVENTS;
  const report = !isBehind && JSON.parse(await ask(`v1/report?identity=${encodeURIComponent(head.identity)}`));
  const lacking = report ? report.findings.filter(({ seq }) => seq && seq <= last && !model.holds(seq) && !soughtSteps.has(seq)) : [];
  if (report && !lacking.length) return update(events, report);
  lacking.forEach(({ seq }) => soughtSteps.add(seq));
  const [fresh, all] = await askForPage();
  update(all, fresh.report, fresh);
}

/** @type {(round: number, earlierMs: number) => Promise<void>} */
async function poll(round, earlierMs) {
  const [started, [box, label]] = [performance.now(), $("live").children];
  if (box.checked && !document.hidden) {
    const silence = setTimeout(() => fill(label, "waiting for the cluster"), SILENCE_MS);
    fill(label, await refresh(round).then(() => "live", () => "the cluster does not answer"));
    clearTimeout(silence);
  }
  // An open page must not slow a busy cluster down. One slow answer is no sign of that: it may have stood at a breakpoint.
  const tookMs = performance.now() - started;
  const pauseMs = Math.min(LONGEST_PAUSE_MS, 5 * Math.min(tookMs, earlierMs));
  setTimeout(poll, Math.max(POLL_MS, pauseMs), round + 1, tookMs);
}
