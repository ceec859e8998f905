// The picture of one partition at one step: each replica's log, and the three offsets that decide what consumers see.

const COLUMNS = 8;

const LEGEND = {
  committed: "committed",
  unreplicated: "not yet replicated",
  open: "open transaction",
  aborted: "aborted",
  commit: "marker",
  diverged: "not in the leader's log",
};

/**
 * Text from clients only ever becomes text nodes, with its control characters spelt out.
 * @type {(text: string) => string}
 */
const visible = (text) => text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

/** @type {(tag: string, className: string, ...children: (string | Node)[]) => HTMLElement} */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

/** @type {(made: HTMLElement, rows: string | number, columns: string | number) => HTMLElement} */
function at(made, rows, columns) {
  Object.assign(made.style, { gridRow: rows, gridColumn: columns });
  return made;
}

/**
 * Where the columns begin and end: at every offset that matters, then at as many of the last batches as fit.
 * @type {(batches: Batch[], wanted: number[], start: number) => number[]}
 */
function boundaries(batches, wanted, start) {
  const bounds = new Set([start, ...wanted]);
  for (const batch of batches) {
    if (wanted.includes(batch.offset)) bounds.add(batch.end);
  }
  for (let index = batches.length - 1; index >= 0 && bounds.size <= COLUMNS; index--) bounds.add(batches[index].offset);
  return [...bounds].filter((offset) => offset >= start).sort((a, b) => a - b);
}

/** @type {(batch: Batch & {status: string}, status: string, from: number, narrow: boolean) => HTMLElement} */
function cell({ end, event: e }, status, from, narrow) {
  let label = e?.producer_id == null ? "" : `${narrow ? "pid" : "producer"} ${e.producer_id}`;
  if (e?.event === "marker") label = e.committed ? "commit" : "abort";
  if (e?.payloads) label = content(e.payloads[0]);
  const range = end - from === 1 ? `${from}` : `${from}–${end - 1}`;
  const made = element("div", `cell ${status}`, element("b", "", e ? range : "…"), element("span", "", label));
  made.title = `${offsets(from, end)}: ${e ? `${LEGEND[status] ?? "marker"}, appended at step ${e.seq}` : "not drawn"}`;
  return made;
}

/** @type {(state: PartitionState, broker: number, stopped: boolean) => HTMLElement} */
function replicaLabel({ leader, isr }, broker, stopped) {
  const behind = isr && !isr.includes(broker);
  const role = broker === leader ? "leader" : behind ? "out of sync" : isr ? "follower, in sync" : "follower";
  const standing = element("span", stopped || behind ? "bad" : "quiet", stopped ? "stopped" : role);
  return element("div", "replica", element("b", "", `broker ${broker}`), standing);
}

/** @type {(state: PartitionState, replica: Replica) => string} */
function note(state, { broker, log, known }) {
  if (log === UNSEEN) return "not in the trace";
  if (broker !== state.leader && known !== null && known < log.end) return "the leader does not know yet";
  if (log.end < state.log.end) return `${state.log.end - log.end} behind`;
  return log.end > state.start ? "" : "empty";
}

/** @type {(state: PartitionState, focus: number | undefined, isStopped: (broker: number) => boolean) => HTMLElement} */
function picture(state, focus, isStopped) {
  const { replicas, start, highWatermark, log } = state;
  const leaders = batchesOf(log, highWatermark);
  const stable = lastStableOffset(state);
  const logs = replicas.map((replica) => (replica.log === log ? leaders : batchesOf(replica.log, highWatermark)));
  // Two logs that have the same batch at one index have the same at all before it.
  const forks = logs.map((batches) => batches.find((batch, index) => batch.event && batch.event !== leaders[index]?.event)?.offset);
  const wanted = [log.end, highWatermark, stable, focus, ...forks, ...replicas.map((replica) => replica.log.end)];
  const bounds = boundaries(leaders, wanted.filter((offset) => offset != null), start);
  const line = (offset) => 2 + bounds.findLastIndex((bound) => bound <= Math.max(offset, start));

  const grid = element("div", "logs");
  grid.style.gridTemplateColumns = `116px repeat(${Math.max(1, bounds.length - 1)}, minmax(44px, 110px)) minmax(180px, 1fr)`;
  replicas.forEach(({ broker, log: own }, index) => {
    const row = index + 1;
    grid.append(at(replicaLabel(state, broker, isStopped(broker)), row, 1));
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
      const made = cell(batch, batch.status, Math.max(batch.offset, start), bounds.length > 7);
      made.classList.toggle("focus", batch.offset === focus && own === log && broker === state.leader);
      taken = Math.max(column + 1, line(batch.end));
      grid.append(at(made, row, `${column} / ${taken}`));
    }
    grid.append(at(element("div", "note", note(state, replicas[index])), row, `${Math.max(taken, 2)} / -1`));
  });
  // From right to left and downwards, so that no line crosses a label.
  const marks = [["end", "log end", log.end], ["watermark", "high watermark", highWatermark], ["stable", "last stable offset", stable]];
  marks.filter(([, , offset]) => offset !== null).forEach(([kind, name, offset], index) => {
    const mark = element("div", `mark ${kind}`, element("span", "", `${name} ${offset}`));
    grid.prepend(at(mark, `1 / ${replicas.length + index + 2}`, line(offset)));
  });
  grid.style.gridTemplateRows = `repeat(${replicas.length}, 40px) repeat(3, 15px)`;
  return grid;
}
