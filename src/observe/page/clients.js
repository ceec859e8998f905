// Who is who: producers, members and processes by name, what each member owns, and how far each group has come.

/**
 * @typedef {{name: string, client: string, process?: string, places: string[]}} Member
 * @typedef {{seq: number, state: string, generation: number, members: Map<string, Member>}} GroupState
 * @typedef {{seq: number, end?: number, to?: string, isUnclear?: boolean}} Delivery
 * @typedef {{group?: string, name: string, delivery?: Delivery, committed?: number, pending?: TraceEvent}} Progress
 */

/** @type {(process: string | undefined, clientId: string | undefined) => string} */
const clientName = (process, clientId) => (process && clientId ? `${process} (${clientId})` : process || clientId || "a client");

/** @type {(e: TraceEvent) => string} */
const caller = (e) => clientName(e.process, e.client_id);

/** @type {(name: string, ordinal: number) => string} */
const numbered = (name, ordinal) => (ordinal > 1 ? `${name} #${ordinal}` : name);

class Clients {
  /** @type {Map<number, string>} By producer id. */ transactionalIds = new Map();
  /** @type {Map<number, string>} By producer id, for those without a transactional id. */ producers = new Map();
  /** @type {Map<string, number>} How many of those each client has had. */ producerCounts = new Map();
  /** @type {Map<string, TraceEvent[]>} By transactional id. */ transactionEnds = new Map();
  /** @type {Map<string, GroupState[]>} */ groups = new Map();
  /** @type {Map<string, string>} By member id. */ memberNames = new Map();
  /** @type {Map<string, {seq: number, state: string, life: number}[]>} */ processes = new Map();
  /** @type {Map<string, Map<string, Set<string>>>} By partition and client: the groups for which it has read. */ readers = new Map();
  /** @type {Map<string, Map<string, Delivery[]>>} By partition and group. */ deliveries = new Map();
  /** @type {Map<string, Map<string, Delivery[]>>} By partition and client, for those that are of no one group. */ otherDeliveries = new Map();
  /** @type {Map<string, Map<string, TraceEvent[]>>} By partition and group. */ commits = new Map();
  /** @type {Map<string, Map<string, TraceEvent[]>>} The same, for those in transactions. */ pendingCommits = new Map();

  /** @param {TraceEvent[]} gaps */
  constructor(gaps) {
    this.gaps = gaps;
  }

  /** @type {(e: TraceEvent, request: Request | undefined) => void} */
  add(e, request) {
    const { seq, event } = e;
    if (event === "append" && e.producer_id !== null && !e.transactional) this.nameProducer(e);
    if (event === "transaction") this.transactionalIds.set(e.producer_id, e.transactional_id);
    if (event === "transaction" && e.state.startsWith("Complete")) entry(this.transactionEnds, e.transactional_id, Array).push(e);
    if (event === "offset-commit") this.commitsOf(placeOf(e), e.group, e.pending).push(e);
    if (event === "delete-partition") this.forget(placeOf(e), seq);
    if (event === "group") this.addGroupState(e);
    if (event === "member") this.addMember(e);
    if (event === "response") this.addResponse(e, request);
    if (event === "process") {
      const history = entry(this.processes, e.name, Array);
      const before = history.at(-1);
      history.push({ seq, state: e.state, life: (before?.life ?? 1) + Number(e.state === "started" && before?.state === "dead") });
    }
  }

  /** A client that makes a new producer is the cause of many a duplicate, so each gets a number. */
  nameProducer(/** @type {TraceEvent} */ e) {
    if (this.producers.has(e.producer_id)) return;
    const ordinal = (this.producerCounts.get(caller(e)) ?? 0) + 1;
    this.producerCounts.set(caller(e), ordinal);
    this.producers.set(e.producer_id, numbered(caller(e), ordinal));
  }

  /** @param {TraceEvent} e */
  addGroupState({ seq, group, state, generation, members }) {
    const history = entry(this.groups, group, Array);
    history.push({ seq, state, generation, members: new Map(members ? history.at(-1)?.members : []) });
    if (state !== "Dead") return;
    for (const histories of [this.commits, this.deliveries]) histories.forEach((groups) => groups.get(group)?.push({ seq }));
  }

  /** It belongs to the group's last event, which it follows at once. */
  addMember(/** @type {TraceEvent} */ e) {
    const members = this.groups.get(e.group)?.at(-1).members ?? new Map();
    const client = clientName(e.member_process, e.member_client_id);
    if (!this.memberNames.has(e.member_id)) {
      const taken = new Set([...members.values()].map(({ name }) => name));
      let ordinal = 1;
      while (taken.has(numbered(client, ordinal))) ordinal++;
      this.memberNames.set(e.member_id, numbered(client, ordinal));
    }
    const places = e.partitions.map(placeOf);
    places.forEach((place) => this.groupsReading(place, client).add(e.group));
    if (e.left) members.delete(e.member_id);
    else members.set(e.member_id, { name: this.memberNames.get(e.member_id), client, process: e.member_process, places });
  }

  /** @type {(e: TraceEvent, request: Request) => void} */
  addResponse(e, request) {
    for (const write of e.transactional_id ? request.writes : []) this.transactionalIds.set(write.producer_id, e.transactional_id);
    for (const answer of e.partitions.filter(({ error }) => !error)) {
      const place = placeOf(answer);
      if (e.api === "OffsetCommit") this.groupsReading(place, caller(e)).add(e.group);
      if (e.api === "OffsetDelete") this.commitsOf(place, e.group).push({ seq: e.seq });
      if (e.sent && answer.end_offset !== undefined) this.addDelivery(place, { seq: e.seq, end: answer.end_offset, to: caller(e) });
    }
  }

  /** @type {(place: string, delivery: Delivery) => void} */
  addDelivery(place, delivery) {
    const { seq, to } = delivery;
    const groups = this.groupsFetching(place, to, seq);
    const history = (histories, name) => entry(entry(histories, place, Map), name, Array);
    if (groups.length === 1) return history(this.deliveries, groups[0]).push(delivery);
    history(this.otherDeliveries, to).push(delivery);
    groups.forEach((group) => history(this.deliveries, group).push({ seq, to, isUnclear: true }));
  }

  /** A topic of the same name may come after it. */
  forget(/** @type {string} */ place, /** @type {number} */ seq) {
    for (const histories of [this.commits, this.deliveries, this.otherDeliveries]) histories.get(place)?.forEach((history) => history.push({ seq }));
  }

  /** @type {(place: string, group: string, pending?: boolean) => TraceEvent[]} */
  commitsOf(place, group, pending = false) {
    return entry(entry(pending ? this.pendingCommits : this.commits, place, Map), group, Array);
  }

  /** @type {(place: string, client: string) => Set<string>} */
  groupsReading(place, client) {
    return entry(entry(this.readers, place, Map), client, Set);
  }

  /**
   * A Fetch names no group. These are the ones in which its client owns the partition, or else is a member that has owned it.
   * @type {(place: string, client: string, seq: number) => string[]}
   */
  groupsFetching(place, client, seq) {
    const members = (group) => [...(this.group(group, seq)?.members.values() ?? [])].filter((member) => member.client === client);
    const joined = [...(this.readers.get(place)?.get(client) ?? [])].filter((group) => members(group).length);
    const owning = joined.filter((group) => members(group).some(({ places }) => places.includes(place)));
    return owning.length ? owning : joined;
  }

  /**
   * The delivery before this step to the client's group, or to the client itself if it fetches for no one group.
   * @type {(place: string, client: string, seq: number) => Delivery | undefined}
   */
  deliveryBefore(place, client, seq) {
    const groups = this.groupsFetching(place, client, seq);
    return this.recent(groups.length === 1 ? this.deliveries.get(place)?.get(groups[0]) : this.otherDeliveries.get(place)?.get(client), seq - 1);
  }

  /** @type {(place: string, group: string, seq: number) => number | undefined} */
  committed(place, group, seq) {
    return this.recent(this.commits.get(place)?.get(group), seq)?.offset;
  }

  /** @type {(id: number) => string | undefined} */
  producer(id) {
    return this.transactionalIds.has(id) ? `“${this.transactionalIds.get(id)}”` : this.producers.get(id);
  }

  /** @type {(group: string, seq: number) => GroupState | undefined} */
  group(group, seq) {
    return this.lasting(this.groups.get(group), seq);
  }

  /** Where only one process is supervised, events do not name it. */
  process(/** @type {string | undefined} */ name, /** @type {number} */ seq) {
    return this.lasting(name ? this.processes.get(name) : this.processes.size === 1 ? [...this.processes.values()][0] : [], seq);
  }

  /** The last of a history of changes that are never routine, unless the trace has dropped even such. */
  lasting(/** @type {any[] | undefined} */ history, /** @type {number} */ seq) {
    return itemAt(this.gaps, seq)?.routine === false ? this.recent(history, seq) : itemAt(history, seq);
  }

  /** The last of a history, unless steps have been dropped since. */
  recent(/** @type {any[] | undefined} */ history, /** @type {number} */ seq) {
    const item = itemAt(history, seq);
    return item?.seq < itemAt(this.gaps, seq)?.seq ? undefined : item;
  }

  /**
   * How far each group has come in a partition, and each client that reads it for none.
   * @type {(place: string, seq: number) => Progress[]}
   */
  progress(place, seq) {
    const groups = new Map();
    const of = (group) => Object.assign(entry(groups, group, Object), { group, name: group });
    for (const group of new Set([...(this.readers.get(place)?.values() ?? [])].flatMap((groups) => [...groups]))) {
      if (this.owner(group, place, seq)) of(group);
    }
    this.commits.get(place)?.forEach((history, group) => {
      const offset = this.recent(history, seq)?.offset;
      if (offset !== undefined) of(group).committed = offset;
    });
    this.pendingCommits.get(place)?.forEach((history, group) => {
      const pending = this.recent(history, seq);
      if (pending) of(group).pending = pending;
    });
    this.deliveries.get(place)?.forEach((history, group) => {
      const delivery = this.recent(history, seq);
      if (delivery?.to) of(group).delivery = delivery;
    });
    const others = [...(this.otherDeliveries.get(place) ?? [])].map(([name, history]) => ({ name, delivery: this.recent(history, seq) }));
    return [...groups.values(), ...others.filter(({ delivery }) => delivery?.to)];
  }

  /** @type {(group: string, place: string, seq: number) => Member | undefined} */
  owner(group, place, seq) {
    return [...(this.group(group, seq)?.members.values() ?? [])].find(({ places }) => places.includes(place));
  }

  /** @type {(transactionalId: string, from: number, to: number) => boolean} */
  hasEndedBetween(transactionalId, from, to) {
    return itemAt(this.transactionEnds.get(transactionalId), to)?.seq > from;
  }
}
