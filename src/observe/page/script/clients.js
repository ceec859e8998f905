// Who is who: producers, members and processes by name, what each member owns, and what each group has committed.

/**
 * @typedef {{member: Member, places: string[]}} Seat
 * @typedef {{seq: number, since?: number, state: string, generation: number, members: Map<string, Seat>}} GroupState
 * `since` is when a group of that name was last deleted.
 * @typedef {{seq: number, committed?: number, pending: TraceEvent[]}} Offsets A group's, for one partition.
 */

/** @type {(process: string | undefined, clientId: string | undefined) => string} */
const clientName = (process, clientId) => (process && clientId ? `${process} (${clientId})` : process || clientId || "a client");

/** @type {(e: TraceEvent) => string} */
const caller = (e) => clientName(e.process, e.client_id);

/** The members of one group that have the same process and client id. */
class Namesakes {
  /** How many there have been at one time. */ most = 0;
  /** @type {Set<string>} All that any of them has owned. */ places = new Set();
}

class Member {
  /** The step at which it left its group. */ left = Infinity;
  /** When it last joined or left, or its partitions changed. */ changedMs = 0;
  /** @type {Map<string, number>} By partition: the step of its first commit of what it has read. */ readBy = new Map();

  /**
   * @param {TraceEvent} e its first
   * @param {Namesakes} namesakes
   * @param {Seat[]} seats
   */
  constructor(e, namesakes, seats) {
    const taken =
      new Set(seats.filter(({ member }) => member.namesakes === namesakes).map(({ member }) => member.ordinal));
    for (this.ordinal = 1; taken.has(this.ordinal); ) this.ordinal++;
    namesakes.most = Math.max(namesakes.most, this.ordinal);
    const client = clientName(e.member_process, e.member_client_id);
    Object.assign(this,
      { id: e.member_id, group: e.group, process: e.member_process, joined: e.seq, client, namesakes });
  }

  /** Even the first of several has a number, so that a bare client id is taken for none of them. */
  get name() {
    return this.namesakes.most > 1 ? `${this.client} #${this.ordinal}` : this.client;
  }
}

class Clients {
  /** @type {Map<number, string>} By producer id. */ transactionalIds = new Map();
  /** @type {Map<number, string>} By producer id, for those without a transactional id. */ producers = new Map();
  /** @type {Map<string, number>} How many of those each client has had. */ producerCounts = new Map();
  /** @type {Map<string, TraceEvent[]>} By transactional id: where one is completed, or can no longer commit. */
  transactionEnds = new Map();
  /** @type {Map<string, GroupState[]>} */ groups = new Map();
  /** @type {Map<string, Map<string, Member>>} By group and member id. */ members = new Map();
  /** @type {Map<string, Map<string, Namesakes>>} By group and client. */ namesakes = new Map();
  /** @type {Map<string, {seq: number, state: string, life: number, frozen?: number}[]>} */ processes = new Map();
  /** @type {Map<string, Map<string, Offsets[]>>} By partition and group. */ offsets = new Map();

  /** @param {TraceEvent[]} gaps */
  constructor(gaps) {
    this.gaps = gaps;
  }

  /** @type {(e: TraceEvent, request: Request | undefined) => void} */
  add(e, request) {
    const { seq, event } = e;
    if (event === "append" && e.producer_id !== null && !e.transactional) this.nameProducer(e);
    if (event === "transaction") this.transactionalIds.set(e.producer_id, e.transactional_id);
    if (event === "transaction" && /^Complete|Abort/.test(e.state)) {
      entry(this.transactionEnds, e.transactional_id, Array).push(e);
    }
    if (event === "offset-commit") this.addCommit(e);
    if (event === "delete-partition") {
      this.offsets.get(placeOf(e))?.forEach((history) => history.push({ seq, pending: [] }));
    }
    if (event === "group") this.addGroupState(e);
    if (event === "member") this.addMember(e);
    if (event === "response") this.addResponse(e, request);
    if (event === "process") {
      const history = entry(this.processes, e.name, Array);
      const before = history.at(-1);
      const life = (before?.life ?? 1) + Number(e.state === "started" && before?.state === "dead");
      history.push({ seq, state: e.state, life, frozen: { frozen: seq, thawed: before?.frozen }[e.state] });
    }
  }

  /** A client that makes a new producer is the cause of many a duplicate, so each gets a number. */
  nameProducer(/** @type {TraceEvent} */ e) {
    if (this.producers.has(e.producer_id)) return;
    const ordinal = (this.producerCounts.get(caller(e)) ?? 0) + 1;
    this.producerCounts.set(caller(e), ordinal);
    this.producers.set(e.producer_id, ordinal > 1 ? `${caller(e)} #${ordinal}` : caller(e));
  }

  /** @param {TraceEvent} e */
  addGroupState({ seq, group, state, generation, members }) {
    const history = entry(this.groups, group, Array);
    const since = state === "Dead" ? seq : history.at(-1)?.since;
    history.push({ seq, since, state, generation, members: new Map(members ? history.at(-1)?.members : []) });
    if (state === "Dead") this.offsets.forEach((groups) => groups.get(group)?.push({ seq, pending: [] }));
  }

  /** It belongs to the group's last event, which it follows at once. */
  addMember(/** @type {TraceEvent} */ e) {
    const seats = this.groups.get(e.group)?.at(-1).members ?? new Map();
    const namesakes =
      entry(entry(this.namesakes, e.group, Map), clientName(e.member_process, e.member_client_id), Namesakes);
    const member = this.member(e) ?? new Member(e, namesakes, [...seats.values()]);
    entry(this.members, e.group, Map).set(member.id, member);
    const places = e.partitions.map(placeOf);
    places.forEach((place) => namesakes.places.add(place));
    Object.assign(member, { left: e.left ? e.seq : Infinity, changedMs: e.time_ms });
    if (e.left) seats.delete(member.id);
    else seats.set(member.id, { member, places });
  }

  /** Of two offsets, the one that was sent later wins, whichever is committed first. */
  addCommit(/** @type {TraceEvent} */ e) {
    const { seq, group } = e;
    const [place, pending] = [placeOf(e), this.pending(placeOf(e), group, seq)];
    const own = pending.find((it) => it.producer_id === e.producer_id);
    const offsets = e.pending
      ? { seq, committed: this.committed(place, group, seq), pending: [...pending.filter((it) => it !== own), e] }
      : { seq, committed: e.offset,
          pending: pending.filter((it) => e.producer_id !== undefined && it.seq > (own?.seq ?? 0)) };
    entry(entry(this.offsets, place, Map), group, Array).push(offsets);
  }

  /** @type {(e: TraceEvent, request: Request) => void} */
  addResponse(e, request) {
    for (const write of e.transactional_id ? request.writes : []) this.transactionalIds.set(write.producer_id, e.transactional_id);
    for (const answer of e.api === "OffsetDelete" ? e.partitions.filter(({ error }) => !error) : []) {
      this.offsets.get(placeOf(answer))?.get(e.group)?.push({ seq: e.seq, pending: [] });
    }
  }

  /** @type {(place: string, group: string, seq: number) => number | undefined} */
  committed(place, group, seq) {
    return this.recent(this.offsets.get(place)?.get(group), seq)?.committed;
  }

  /**
   * The commits that take effect if their transactions do.
   * @type {(place: string, group: string, seq: number) => TraceEvent[]}
   */
  pending(place, group, seq) {
    const hasEnded = (e) =>
      itemAt(this.transactionEnds.get(this.transactionalIds.get(e.producer_id)), seq)?.seq > e.seq;
    return this.recent(this.offsets.get(place)?.get(group), seq)?.pending.filter((e) => !hasEnded(e)) ?? [];
  }

  /** @type {(e: TraceEvent | undefined) => Member | undefined} The one that an event names. */
  member(e) {
    return this.members.get(e?.group)?.get(e.member_id);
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

  /** @type {(group: string, place: string, seq: number) => Member | undefined} */
  owner(group, place, seq) {
    return [...(this.group(group, seq)?.members.values() ?? [])].find(({ places }) => places.includes(place))?.member;
  }

  /** @type {(place: string, seq: number) => Member[]} */
  owners(place, seq) {
    return [...this.groups.keys()].flatMap((group) => this.owner(group, place, seq) ?? []);
  }
}
