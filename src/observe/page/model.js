// The events, and each partition's state after each of its own.

/**
 * A log is a chain of batches from its end backwards, so replicas and steps share what they have in common.
 * @typedef {Record<string, any>} TraceEvent
 * @typedef {{offset: number, end: number, event?: TraceEvent, previous?: Batch}} Batch
 * @typedef {{broker: number, log: Batch, known: ?number}} Replica
 * @typedef {{seq: number, leader: ?number, isr: ?number[], replicas: Replica[], log: Batch,
 *   start: number, highWatermark: ?number, stable: ?number, deleted?: boolean}} PartitionState
 * @typedef {{places: Set<string>, response?: TraceEvent, writes: TraceEvent[], decision?: TraceEvent}} Request
 */

/** @type {Batch} */
const EMPTY = { offset: 0, end: 0 };
/** @type {Batch} The log of a replica whose events the trace has dropped. */
const UNSEEN = { offset: 0, end: 0 };

/** @type {(on: TraceEvent) => string} */
const placeOf = (on) => `${on.topic}/${on.partition}`;

/**
 * The log cut back to `end`, or padded up to it where the trace has dropped the appends.
 * @type {(log: Batch, end: number) => Batch}
 */
function upTo(log, end) {
  while (log.end > end) log = log.previous;
  return log.end === end ? log : { offset: log.end, end, previous: log };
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

/** @type {(state: PartitionState, e: TraceEvent) => ?Partial<PartitionState>} */
function change(state, e) {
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
    case "isr":
      return { isr: e.isr };
    case "replicas":
      return { replicas: e.replicas.map((broker) => state.replicas.find((r) => r.broker === broker) ?? { broker, log: EMPTY, known: null }) };
    case "high-watermark":
      return { highWatermark: e.high_watermark, stable: e.last_stable_offset };
    case "leader": {
      if (e.leader_epoch === 0) return { ...blank(e.replicas, 0), leader: e.leader, isr: e.replicas };
      const log = upTo(state.replicas.find((r) => r.broker === e.leader)?.log ?? state.log, e.log_end_offset);
      const all = replicas(e.leader, { log }).map((r) => ({ ...r, known: null }));
      return { log, leader: e.leader, highWatermark: e.high_watermark, stable: null, start: Math.min(state.start, log.end), replicas: all };
    }
    case "delete-records":
      return { start: e.log_start_offset };
    case "delete-partition":
      return { deleted: true };
    default:
      return null;
  }
}

/** @type {(brokers: number[], known: ?number) => PartitionState} */
function blank(brokers, known) {
  const replicas = brokers.map((broker) => ({ broker, log: known === null ? UNSEEN : EMPTY, known }));
  return { leader: null, isr: null, replicas, log: EMPTY, start: 0, highWatermark: known, stable: known, deleted: false };
}

class Model {
  /** @type {TraceEvent[]} */ events = [];
  /** @type {Map<number, Request>} */ requests = new Map();
  /** @type {Map<string, PartitionState[]>} */ states = new Map();
  /** @type {{seq: number, brokers: Set<number>}[]} */ stopped = [{ seq: 0, brokers: new Set() }];
  /** @type {Set<string>} */ topics = new Set();
  /** @type {Set<string>} */ clients = new Set();

  /** @param {TraceEvent[]} partitions as `/v1/state` has them, for those whose creation the trace has dropped */
  constructor(partitions) {
    this.fallbacks = new Map(partitions.map((p) => [placeOf(p), p.replicas.map((r) => r.broker)]));
  }

  /** @param {TraceEvent} e */
  add(e) {
    this.events.push(e);
    if (e.client_id) this.clients.add(e.client_id);
    if (e.request && !this.requests.has(e.request)) this.requests.set(e.request, { places: new Set(), writes: [] });
    const request = this.requests.get(e.request);
    for (const on of e.topic === undefined ? (e.partitions ?? []) : [e]) {
      this.topics.add(on.topic);
      request?.places.add(placeOf(on));
    }
    if (request && e.event === "response") request.response = e;
    if (e.event === "append" || e.event === "duplicate") request?.writes.push(e);
    if (request && (e.event === "repeated-end" || /^Prepare(Commit|Abort)$/.test(e.state))) request.decision = e;
    if (/^(stop|start)-broker$/.test(e.action) && !e.refused) {
      const brokers = new Set(this.stopped.at(-1).brokers);
      brokers[e.action === "stop-broker" ? "add" : "delete"](Number(/ broker=(\d+)/.exec(e.words)?.[1]));
      this.stopped.push({ seq: e.seq, brokers });
    }
    if (e.topic === undefined) return;
    const place = placeOf(e);
    const states = this.states.get(place) ?? [];
    const state = states.at(-1) ?? blank(this.fallbacks.get(place) ?? [], null);
    const changed = change(state, e);
    if (!changed) return;
    states.push({ ...state, ...changed, seq: e.seq });
    this.states.set(place, states);
  }

  /** @type {(place: string, seq: number) => PartitionState | undefined} */
  state(place, seq) {
    const states = this.states.get(place) ?? [];
    return states[indexAt(states, seq)];
  }

  /** @type {(broker: number, seq: number) => boolean} */
  isStopped(broker, seq) {
    return this.stopped[indexAt(this.stopped, seq)].brokers.has(broker);
  }

  /**
   * The partitions that an event concerns: its own, or else its request's.
   * @type {(e: TraceEvent) => string[]}
   */
  places(e) {
    return e.topic === undefined ? [...(this.requests.get(e.request)?.places ?? [])] : [placeOf(e)];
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
 * An election does not say it, so then it is worked out from the log.
 * @type {(state: PartitionState) => ?number}
 */
function lastStableOffset({ log, start, highWatermark, stable }) {
  if (highWatermark === null) return null;
  stable ??= batchesOf(log, highWatermark).find((batch) => batch.status === "open")?.offset;
  return Math.max(start, stable ?? highWatermark);
}
