// The picture of one partition at one step: each replica's log, the three offsets that decide what consumers see, and
// how far each group has come.

const COLUMNS = 8;
/** In pixels: a row's name, the same beside a group, the narrowest column, and the room for the last offset's name. */
const [NAME, GROUP_NAME, COLUMN, MARK] = [150, 200, 44, 180];
const READERS = 6;

const LEGEND = {
  committed: "committed",
  unreplicated: "not yet replicated",
  open: "open transaction",
  aborted: "aborted",
  commit: "marker",
  diverged: "not in the leader's log",
  removed: "compacted away",
  cleaned: "may be compacted away",
};

/** @type {(made: HTMLElement, rows: string | number, columns: string | number) => HTMLElement} */
function at(made, rows, columns) {
  Object.assign(made.style, { gridRow: rows, gridColumn: columns });
  return made;
}

/**
 * Where the columns begin and end: at every offset that matters, then at as many of the last batches as fit.
 * @type {(batches: Batch[], wanted: number[], start: number, columns: number) => number[]}
 */
function boundaries(batches, wanted, start, columns) {
  const bounds = new Set([start, ...wanted]);
  for (const batch of batches) {
    if (wanted.some((offset) => batch.offset <= offset && offset < batch.end)) bounds.add(batch.offset).add(batch.end);
  }
  for (let index = batches.length - 1; index >= 0 && bounds.size <= columns; index--) bounds.add(batches[index].offset);
  return [...bounds].filter((offset) => offset >= start).sort((a, b) => a - b);
}

/** @type {(batch: Batch & {status: string}, state: PartitionState, model: Model) => HTMLElement} */
function cell({ offset, end, status, event: e }, state, model) {
  const whole = [[Math.max(offset, state.start), end]];
  const isCleanable = e && status !== "diverged";
  let runs = isCleanable ? runsLeft(state, offset, end) : whole;
  if (!runs.length) [runs, status] = [whole, "removed"];
  else if (isCleanable && runs[0][0] < state.round?.unlisted) status = "cleaned";
  const payload = e?.payloads?.[runs[0][0] - offset];
  let label = "";
  if (e?.event === "marker") label = e.committed ? "commit" : "abort";
  else if (payload) label = content(payload, FIELD_IN_ROW);
  else if (e) label = model.clients.producer(e.producer_id) ?? caller(e);
  const range = runs.map(([from, to]) => (to - from === 1 ? `${from}` : `${from}–${to - 1}`)).join(", ");
  const made = element("div", `cell ${status}`, element("b", "", e ? range : "…"), element("span", "", label));
  const story = e && `${LEGEND[status] ?? "marker"}, appended at step ${e.seq}${e.event === "append" ? ` by ${writer(e, model)}` : ""}`;
  made.title = visible(`${few(runs.map((run) => offsets(...run)))}: ${story ?? "not drawn"}`);
  return made;
}

/** @type {(name: string, standing: Phrase) => HTMLElement} */
const label = (name, standing) => element("div", "label", titled(element("b", "", name)), titled(say(standing)));

/** @type {(state: PartitionState, replica: Replica, stopped: boolean) => Phrase} */
function role({ leader, isr }, { broker, paused }, stopped) {
  if (stopped) return ["stopped", "bad"];
  if (broker === leader) return ["leader", "quiet"];
  if (isr && !isr.includes(broker)) return [paused ? "paused, out of sync" : "out of sync", "bad"];
  if (paused) return [isr ? "paused, still in the ISR" : "paused", "injected"];
  return [isr ? "follower, in sync" : "follower", "quiet"];
}

/** @type {(state: PartitionState, replica: Replica) => string} */
function note(state, { broker, log, known }) {
  if (log === UNSEEN) return "not in the trace";
  if (broker !== state.leader && known !== null && known < log.end) return "the leader does not know yet";
  if (log.end < state.log.end) return `${state.log.end - log.end} behind`;
  return log.end > state.start ? "" : "empty";
}

/** @type {(place: string, seq: number, focus: number | undefined, width: number, model: Model) => HTMLElement} */
function picture(place, seq, focus, width, model) {
  const state = model.logs.state(place, seq);
  const readers = readings(place, seq, model).slice(0, READERS);
  const { replicas, start, highWatermark, log } = state;
  const leaders = batchesOf(log, highWatermark);
  const stable = lastStableOffset(state);
  const logs = replicas.map((replica) => (replica.log === log ? leaders : batchesOf(replica.log, highWatermark)));
  // Two logs that have the same batch at one index have the same at all before it.
  const forks = logs.map((batches) => batches.find((batch, index) => batch.event && batch.event !== leaders[index]?.event)?.offset);
  const reached = readers.flatMap(({ bars }) => bars.map(({ end }) => end));
  const wanted = [log.end, highWatermark, stable, focus, ...forks, ...reached, ...replicas.map((replica) => replica.log.end)];
  const name = readers.length ? GROUP_NAME : NAME;
  const bounds = boundaries(leaders, wanted.filter((offset) => offset != null), start, Math.min(COLUMNS, (width - name - MARK) / COLUMN));
  const line = (offset) => 2 + bounds.findLastIndex((bound) => bound <= Math.max(offset, start));

  const grid = element("div", "logs");
  grid.style.gridTemplateColumns = `${name}px repeat(${Math.max(1, bounds.length - 1)}, minmax(${COLUMN}px, 110px)) minmax(${MARK}px, 1fr)`;
  replicas.forEach((replica, index) => {
    const { broker, log: own } = replica;
    const row = index + 1;
    grid.append(at(label(`broker ${broker}`, role(state, replica, model.logs.isStopped(broker, seq))), row, 1));
    // Batches that share a column are drawn as one gap.
    const columns = new Map();
    logs[index].forEach((batch, position) => {
      if (batch.end <= start) return;
      const column = line(batch.offset);
      const status = batch.offset >= forks[index] ? "diverged" : (leaders[position] ?? batch).status;
      const earlier = columns.get(column);
      columns.set(column, earlier ? { offset: earlier.offset, end: batch.end, status: "elided" } : { ...batch, status });
    });
    let taken = 0;
    for (const [column, batch] of columns) {
      const made = cell(batch, state, model);
      const leads = own === log && broker === state.leader;
      made.classList.toggle("focus", leads && batch.offset <= focus && focus < batch.end);
      taken = Math.max(column + 1, line(batch.end));
      grid.append(at(made, row, `${column} / ${taken}`));
    }
    grid.append(at(element("div", "note", note(state, replica)), row, `${Math.max(taken, 2)} / -1`));
  });
  // From right to left and downwards, so that no line crosses a label.
  const marks = [["end", "log end", log === UNSEEN ? null : log.end], ["watermark", "high watermark", highWatermark], ["stable", "last stable offset", stable]];
  marks.filter(([, , offset]) => offset !== null).forEach(([kind, name, offset], index) => {
    const mark = element("div", `mark ${kind}`, element("span", "", `${name} ${offset}`));
    grid.prepend(at(mark, `1 / ${replicas.length + index + 2}`, line(offset)));
  });
  readers.forEach(({ name, standing, bars }, index) => {
    const top = replicas.length + 4 + 2 * index;
    grid.append(at(label(name, standing), `${top} / span 2`, 1));
    bars.forEach(({ kind, end, words }, row) => {
      const column = line(end ?? start);
      if (column > 2) grid.append(at(element("div", `bar ${kind}`), top + row, `2 / ${column}`));
      grid.append(at(element("div", `progress ${end === undefined ? "quiet" : kind}`, words), top + row, `${column} / -1`));
    });
  });
  grid.style.gridTemplateRows = `repeat(${replicas.length}, 40px)`;
  grid.style.gridAutoRows = "minmax(15px, auto)";
  return grid;
}
