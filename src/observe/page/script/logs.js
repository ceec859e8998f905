// Each partition's state after each of its events.

/**
 * A log is a chain of batches from its end backwards, so replicas and steps share what they have in common.
 * @typedef {Record<string, any>} TraceEvent
 * @typedef {{offset: number, end: number, event?: TraceEvent, previous?: Batch}} Batch
 * @typedef {{broker: number, log: Batch, known: ?number, paused: boolean}} Replica
 * @typedef {{seq: number, leader: ?number, isr: ?number[], replicas: Replica[], log: Batch, start: number,
 *   highWatermark: ?number, stable: ?number, holder?: TraceEvent, round?: Round, created?: number, elected?: number,
 *   deleted?: boolean}} PartitionState
 * `holder` is the first append of the transaction that holds back the last stable offset.
 * @typedef {{removed: number[][], unlisted: number, highWatermark: number, previous?: Round}} Round
 * One of the cleaner's.
 * Below `unlisted`, it or an earlier one has removed more than the trace lists.
 */

/** @type {Batch} */
const EMPTY = { offset: 0, end: 0 };
/** @type {Batch} A log whose events the trace has dropped. */
const UNSEEN = { offset: 0, end: 0 };

/** @type {(on: TraceEvent) => string} */
const placeOf = (on) => `${on.topic}/${on.partition}`;

/** @type {(place: string) => string} */
const topicOf = (place) => place.slice(0, place.lastIndexOf("/"));

/**
 * The log cut back to `end`, or padded up to it where the trace has dropped the appends.
 * @type {(log: Batch, end: number) => Batch}
 */
function upTo(log, end) {
  while (log.end > end) log = log.previous;
  return log.end === end ? log : { offset: log.end, end, previous: log };
}

/** @type {(log: Batch, offset: number) => Batch} */
function batchAt(log, offset) {
  while (log.offset > offset) log = log.previous;
  return log;
}

/**
 * The runs of these offsets that are neither deleted nor compacted away, each as its first and its end.
 * @type {(state: PartitionState, offset: number, end: number) => number[][]}
 */
function runsLeft({ start, round }, offset, end) {
  const [runs, removed] = [[], []];
  for (; round; round = round.previous) {
    removed.push(...round.removed.filter(([from, to]) => from < end && offset < to));
  }
  offset = Math.max(offset, start);
  for (const [from, to] of [...removed.sort((a, b) => a[0] - b[0]), [end, end]]) {
    if (offset < from) runs.push([offset, from]);
    offset = Math.max(offset, to);
  }
  return runs;
}

/**
 * The offset from which two logs are known to differ, or else the end of the shorter.
 * @type {(one: Batch, other: Batch) => number}
 */
function partingOf(one, other) {
  let parting = Math.min(one.end, other.end);
  while (one !== other && one.previous && other.previous) {
    if (one.offset === other.offset && one.event && other.event && one.event !== other.event) parting = one.offset;
    if (one.offset >= other.offset) one = one.previous;
    else other = other.previous;
  }
  return parting;
}

/**
 * The last item whose `seq` is not above the given one, or -1.
 * @type {(items: {seq: number}[], seq: number) => number}
 */
function indexAt(items, seq) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].seq <= seq) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** @type {<T extends {seq: number}>(items: T[] | undefined, seq: number) => T | undefined} */
const itemAt = (items, seq) => items?.[indexAt(items, seq)];

/** @type {(a: {seq: number}, b: {seq: number}) => number} */
const bySeq = (a, b) => a.seq - b.seq;

/** @type {<K, V>(map: Map<K, V>, key: K, Kind: new () => V) => V} */
const entry = (map, key, Kind) => map.get(key) ?? map.set(key, new Kind()).get(key);

/** @type {(state: PartitionState, e: TraceEvent, fresh: (broker: number) => Replica) => ?Partial<PartitionState>} */
function change(state, e, fresh) {
  const replicas = (broker, fields) => state.replicas.map((r) => (r.broker === broker ? { ...r, ...fields } : r));
  switch (e.event) {
    case "append":
    case "marker": {
      const log = { offset: e.offset, end: e.offset + (e.records ?? 1), event: e, previous: upTo(state.log, e.offset) };
      return { log, leader: e.broker, replicas: replicas(e.broker, { log }) };
    }
    case "follower-append":
    case "truncate":
      return { replicas: replicas(e.broker, { log: upTo(state.log, e.log_end_offset) }) };
    case "follower-progress":
      return { replicas: replicas(e.broker, { known: e.known_to_leader }) };
    case "isr": {
      const pauses = (r) => e.reason === "set-isr" && !e.isr.includes(r.broker);
      return { isr: e.isr, replicas: state.replicas.map((r) => (pauses(r) ? { ...r, paused: true } : r)) };
    }
    case "replicas":
      return { replicas: e.replicas.map((broker) => state.replicas.find((r) => r.broker === broker) ?? { ...fresh(broker), known: null }) };
    case "high-watermark": {
      const [highWatermark, stable] = [e.high_watermark, e.last_stable_offset];
      if (stable === highWatermark) return { highWatermark, stable, holder: undefined };
      const holder = (stable === state.stable && state.holder) || holderOf({ ...state, highWatermark }, stable);
      return { highWatermark, stable, holder };
    }
    case "leader": {
      if (e.leader_epoch === 0) {
        const empty =
          { log: EMPTY, start: 0, highWatermark: 0, stable: 0, holder: undefined, round: undefined, deleted: false };
        return { ...empty, created: e.seq, elected: e.seq, leader: e.leader, isr: e.replicas,
          replicas: e.replicas.map(fresh) };
      }
      const log = upTo(state.replicas.find((r) => r.broker === e.leader)?.log ?? state.log, e.log_end_offset);
      const all = replicas(e.leader, { log }).map((r) => ({ ...r, known: null }));
      // A leader that had not come as far as the cleaner has cleaned nothing.
      const round =
        state.round?.highWatermark <= Math.min(e.high_watermark, partingOf(state.log, log)) ? state.round : undefined;
      const offsets = { start: Math.min(state.start, log.end), highWatermark: e.high_watermark, stable: null };
      return { ...offsets, log, leader: e.leader, elected: e.seq, holder: undefined, round, replicas: all };
    }
    case "delete-records":
      return { start: e.log_start_offset };
    case "compact": {
      const [removed, previous] = [e.removed_ranges, state.round];
      const isWhole = removed.reduce((count, [from, end]) => count + end - from, 0) === e.removed;
      const unlisted = Math.max(isWhole ? 0 : removed[0][0], previous?.unlisted ?? 0);
      return { round: { removed, unlisted, highWatermark: state.highWatermark ?? e.end_offset, previous } };
    }
    case "delete-partition":
      return { deleted: true };
    default:
      return null;
  }
}

/**
 * What still holds after steps that the trace has dropped. If those were all `routine`, that includes who leads.
 * @type {(state: PartitionState, routine: boolean) => PartitionState}
 */
function afterGap(state, routine) {
  const replicas = state.replicas.map((r) => ({ ...r, log: UNSEEN, known: null, paused: routine && r.paused }));
  const roles = routine ? {} : { leader: undefined, isr: null, elected: undefined };
  return { ...state, ...roles, replicas, log: UNSEEN, highWatermark: null, stable: null, holder: undefined };
}

class Logs {
  /** @type {Map<string, PartitionState[]>} */ states = new Map();
  /** @type {{seq: number, brokers: Set<number>}[]} */ stopped = [{ seq: 0, brokers: new Set() }];
  /** @type {Set<number>} The brokers on which even new replicas are paused. */ paused = new Set();

  /**
   * @param {TraceEvent[]} partitions as `/v1/state` has them, for those whose creation the trace has dropped
   * @param {TraceEvent[]} gaps
   */
  constructor(partitions, gaps) {
    this.fallbacks = new Map(partitions.map((p) => [placeOf(p), p.replicas]));
    this.gaps = gaps;
  }

  /** @param {TraceEvent} e */
  add(e) {
    if (e.event === "action" && !e.refused) this.act(e);
    if (e.topic === undefined) return;
    const place = placeOf(e);
    const known = this.state(place, e.seq);
    const state = known ?? afterGap({ replicas: this.fallbacks.get(place) ?? [], start: 0 }, false);
    const fresh = (broker) => ({ broker, log: EMPTY, known: 0, paused: this.paused.has(broker) });
    const changed = change(state, e, fresh);
    if (changed || !known) entry(this.states, place, Array).push({ ...state, ...changed, seq: e.seq });
  }

  /** @param {TraceEvent} e */
  act({ seq, action, words }) {
    const [broker, topic, partition] = ["broker", "topic", "partition"].map((field) => RegExp(` ${field}=(\\S+)`).exec(words)?.[1]);
    const note = (brokers, holds) => brokers[holds ? "add" : "delete"](Number(broker));
    if (action === "stop-broker" || action === "start-broker") {
      const brokers = new Set(this.stopped.at(-1).brokers);
      note(brokers, action === "stop-broker");
      this.stopped.push({ seq, brokers });
    }
    if (!["pause-follower", "resume-follower", "heal"].includes(action)) return;
    const paused = action === "pause-follower";
    if (action === "heal") this.paused.clear();
    else if (broker && !topic) note(this.paused, paused);
    for (const [place, states] of this.states) {
      if (topic && (partition ? place !== `${topic}/${partition}` : topicOf(place) !== topic)) continue;
      const state = this.state(place, seq);
      const isChosen = (r) => (broker ? r.broker === Number(broker) : !paused || r.broker !== state.leader);
      states.push({ ...state, seq, replicas: state.replicas.map((r) => (isChosen(r) ? { ...r, paused } : r)) });
    }
  }

  /** @type {(place: string, seq: number) => PartitionState | undefined} */
  state(place, seq) {
    const [state, gap] = [itemAt(this.states.get(place), seq), itemAt(this.gaps, seq)];
    return state?.seq < gap?.seq ? afterGap(state, gap.routine) : state;
  }

  /**
   * The first of these offsets that holds a record at this step.
   * @type {(place: string, offset: number, end: number, seq: number) => number | undefined}
   */
  firstRecord(place, offset, end, seq) {
    return runsLeft({ start: 0, round: this.state(place, seq)?.round }, offset, end)[0]?.[0];
  }

  /**
   * Whether that is certain for two steps. An election or a new topic may give an offset to another record.
   * @type {(place: string, offset: number, one: number, other: number) => boolean}
   */
  holdsSameRecord(place, offset, one, other) {
    if ([one, other].some((seq) => this.firstRecord(place, offset, offset + 1, seq) === undefined)) return false;
    const [a, b] = [one, other].map((seq) => this.state(place, seq));
    if (a?.elected && a.elected === b?.elected) return true;
    const [first, second] = [a, b].map((state) => state && batchAt(state.log, offset).event);
    return Boolean(first) && first === second;
  }

  /** @type {(broker: number, seq: number) => boolean} */
  isStopped(broker, seq) {
    return itemAt(this.stopped, seq).brokers.has(broker);
  }
}

/**
 * A log's batches in order, each with where it stands.
 * @type {(log: Batch, highWatermark: ?number) => (Batch & {status: string})[]}
 */
function batchesOf(log, highWatermark) {
  const [batches, fates] = [[], new Map()];
  for (let batch = log; batch.previous; batch = batch.previous) {
    const { offset, end, event: e } = batch;
    const replicated = end <= (highWatermark ?? offset);
    let status = "committed";
    if (!e) status = "elided";
    else if (e.event === "marker") {
      status = e.committed ? "commit" : "abort";
      fates.set(e.producer_id, replicated ? (e.committed ? "committed" : "aborted") : "open");
    } else if (!replicated) status = "unreplicated";
    else if (e.transactional) status = fates.get(e.producer_id) ?? "open";
    batches.push({ offset, end, event: e, status });
  }
  return batches.reverse();
}

/**
 * The first append of the transaction that holds this last stable offset. That append may have been deleted.
 * @type {(state: PartitionState, stable: number) => TraceEvent | undefined}
 */
function holderOf({ log, start, highWatermark }, stable) {
  if (stable > start) return batchAt(log, stable).event;
  return batchesOf(log, highWatermark).find(({ status }) => status === "open" || status === "elided")?.event;
}

/**
 * An election does not say it, so then it is worked out from the log.
 * @type {(state: PartitionState) => ?number}
 */
function lastStableOffset({ log, start, highWatermark, stable }) {
  if (highWatermark === null) return null;
  stable ??= batchesOf(log, highWatermark).find((batch) => batch.status === "open")?.offset;
  return Math.max(start, stable ?? highWatermark);
}
