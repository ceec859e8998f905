// The steps, the requests that they belong to, and what each is about.

/**
 * @typedef {{places: Set<string>, response?: TraceEvent, writes: TraceEvent[], commit?: TraceEvent,
 *   decision?: TraceEvent, fault?: TraceEvent, isStruck?: boolean}} Request
 */

/** @type {(e: TraceEvent) => boolean} Whether a rule has done more here than to watch. */
const isFault = (e) => e.event.endsWith("fault") && e.effect !== "observe";

class Model {
  /** @type {TraceEvent[]} With a `gap` wherever the trace has dropped some. */ events = [];
  /** @type {TraceEvent[]} */ gaps = [];
  /** @type {Map<number, Request>} */ requests = new Map();
  /** @type {Map<string, Set<string>>} By transactional id: the topics that it writes to. */ transactionTopics = new Map();
  /** @type {Map<string, Set<string>>} By transactional id: the groups that it commits for. */ transactionGroups = new Map();
  /** @type {TraceEvent[]} The calls to a dependency on which a rule has fired. */ struckCalls = [];
  /** @type {TraceEvent[]} */ findings = [];
  /** @type {number} */ dropped = 0;

  /** @param {{partitions: TraceEvent[], has_all_landmarks: boolean}} head */
  constructor(head) {
    this.areGapsRoutine = head.has_all_landmarks;
    this.logs = new Logs(head.partitions, this.gaps);
    this.clients = new Clients(this.gaps);
    this.readers = new Readers(this.clients, this.logs);
  }

  /** @returns {number} */
  get lastSeq() {
    return this.events.at(-1)?.seq ?? 0;
  }

  /** @param {TraceEvent} e */
  add(e) {
    const missing = e.seq - this.lastSeq - 1;
    if (missing > 0) {
      const gap = { seq: this.lastSeq + 1, event: "gap", missing, routine: this.areGapsRoutine };
      this.gaps.push(gap);
      this.events.push(gap);
      this.dropped += missing;
    }
    this.events.push(e);
    this.firstTime ??= e.time_ms;
    const request = e.request && this.addToRequest(e);
    this.logs.add(e);
    this.clients.add(e, request);
    this.readers.add(e);
  }

  /** @type {(e: TraceEvent) => Request} */
  addToRequest(e) {
    if (!this.requests.has(e.request)) this.requests.set(e.request, { places: new Set(), writes: [] });
    const request = this.requests.get(e.request);
    if (this.gaps.length) this.gaps.at(-1).nextRequest ??= e.request;
    if (e.event !== "member") this.ownPlaces(e).forEach((place) => request.places.add(place));
    if (e.event === "append" || e.event === "duplicate") request.writes.push(e);
    if (e.event === "offset-commit") request.commit = e;
    if (e.event === "repeated-end" || /^Prepare(Commit|Abort)$/.test(e.state)) request.decision = e;
    if (isFault(e)) request.fault = e;
    if (e.event === "call-fault") request.isStruck = true;
    if (e.event === "call" && request.isStruck) this.struckCalls.push(e);
    if (e.event === "response" || e.event === "call") request.response = e;
    if (e.event === "response" && e.transactional_id) {
      request.writes.forEach((write) => entry(this.transactionTopics, e.transactional_id, Set).add(write.topic));
      if (e.group) entry(this.transactionGroups, e.transactional_id, Set).add(e.group);
    }
    return request;
  }

  /** Whether no earlier step of its request can have been dropped. */
  hasWholeRequest(/** @type {TraceEvent} */ e) {
    return e.request > (itemAt(this.gaps, e.seq)?.nextRequest ?? 0);
  }

  /** @type {(seq: ?number) => boolean} */
  holds(seq) {
    const e = itemAt(this.events, seq);
    return e !== undefined && e.seq === seq && e.event !== "gap";
  }

  /** @type {(e: TraceEvent) => string[]} */
  ownPlaces(e) {
    return (e.topic === undefined ? (e.partitions ?? []) : [e]).map(placeOf);
  }

  /**
   * The partitions that an event concerns: its own, or else its request's.
   * @type {(e: TraceEvent) => string[]}
   */
  places(e) {
    const own = this.ownPlaces(e);
    return own.length ? own : [...(this.requests.get(e.request)?.places ?? [])];
  }

  /** @type {(e: TraceEvent) => string | undefined} */
  transactionOf(e) {
    const own = e.transactional_id ?? this.clients.transactionalIds.get(e.producer_id);
    return own ?? this.requests.get(e.request)?.response?.transactional_id;
  }

  /** @type {(e: TraceEvent) => string[]} */
  topicsOf(e) {
    const topics = this.places(e).map(topicOf);
    const isData = e.topic !== undefined || e.api === "Produce";
    return isData ? topics : [...topics, ...(this.transactionTopics.get(this.transactionOf(e)) ?? [])];
  }

  /** @type {(e: TraceEvent) => string[]} */
  groupsOf(e) {
    const response = e.connection ? e : this.requests.get(e.request)?.response;
    const named = e.group ?? response?.group;
    if (named !== undefined) return [named];
    if (!response?.connection) return [...(this.transactionGroups.get(this.transactionOf(e)) ?? [])];
    return this.readers.cursorsOf(response).flatMap((cursor) => this.readers.groupOf(cursor) ?? []);
  }

  /** Who sent a step's request: a member, where that is certain, or else only a client id. */
  sender(/** @type {TraceEvent} */ e) {
    if (e.api === "OffsetCommit") return this.clients.member(this.requests.get(e.request).commit)?.name ?? caller(e);
    const names = e.connection ? this.readers.cursorsOf(e).map((cursor) => this.readers.nameOf(cursor, e.seq)) : [];
    return ifAlone([...new Set(names)])[0] ?? caller(e);
  }

  /** The finding that points at this step, or of whose duplicates it appends a later copy. */
  findingAt(/** @type {TraceEvent} */ e) {
    const isCopy = ({ kind, records = [] }) =>
      kind === "duplicate" && records.some(({ seq }, index) => index && seq === e.seq);
    return this.findings.find((finding) => finding.seq === e.seq || (e.event === "append" && isCopy(finding)));
  }
}
