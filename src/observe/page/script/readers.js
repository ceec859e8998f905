// Who was given which records. A Fetch names no group, and consumers may share a client id. So a connection counts
// as a member's only once that member's partitions or commits leave no other choice.

/**
 * @typedef {{seq: number, offset: number, end: number, high: number, cursor: Cursor}} Delivery
 * @typedef {{connection: number, client: string, place: string, seq: number, from: number, low: number,
 *   deliveries: Delivery[], suspects: Map<Member, boolean>, beginners: Member[], after: Cursor[],
 *   owners?: Member[]}} Cursor
 * One connection's reading of one partition. `low` and `high` bound where it has been. Its `suspects` are the members
 * that may have begun it, each with whether it began where and when that one would. It may be the first cursor of one
 * of its `beginners`, or go on `after` one that was cut off. Its `owners` had the partition at its first delivery.
 * @typedef {{name: string, group?: string, connection?: number, delivery?: Delivery, isUnclear?: boolean}} Progress
 */

/** For so long after it has lost a partition, a member may still begin to fetch it. */
const LATE_FETCH_MS = 5000;

/** @type {<T>(items: T[]) => T[]} */
const ifAlone = (items) => (items.length === 1 ? items : []);

/** An evicted consumer comes back under a new member id, on its old connections. */
function mayBeOneConsumer(/** @type {Member} */ one, /** @type {Member} */ other) {
  return one.namesakes === other.namesakes && (one.left < other.joined || other.left < one.joined);
}

class Readers {
  /** @type {Map<string, Map<number, Cursor>>} By partition and connection. */ cursors = new Map();
  /** @type {Map<string, Set<Member>>} By partition: those that have owned it, and whose first Fetch may yet come. */
  due = new Map();
  /** @type {Map<number, number>} By connection: the step of its last failed Fetch. */ failures = new Map();
  /** @type {Map<number, Set<Member>>} By connection: those whose commits show it to be theirs. */
  committers = new Map();
  /** @type {Map<number, Set<Member>> | undefined} The same by all that is known. A later step may change it. */ ties;

  /**
   * @param {Clients} clients
   * @param {Logs} logs
   */
  constructor(clients, logs) {
    Object.assign(this, { clients, logs });
  }

  /** @param {TraceEvent} e */
  add(e) {
    this.ties = undefined;
    if (e.api === "Fetch" && e.connection && (!e.sent || e.error)) this.failures.set(e.connection, e.seq);
    if (e.event === "member") this.addMember(e);
    if (e.event === "first-fetch") this.open(e, e);
    if (e.event === "offset-commit" && e.member_id) this.addCommit(e);
    for (const answer of delivered(e)) {
      const cursor = this.open(e, answer);
      const { offset, end_offset: end } = answer;
      cursor.owners ??= this.ownersNamed(cursor.client, cursor.place, this.momentOf(e, cursor.place));
      cursor.low = Math.min(cursor.low, offset);
      const high = Math.max(end, cursor.deliveries.at(-1)?.high ?? 0);
      cursor.deliveries.push({ seq: e.seq, offset, end, high, cursor });
    }
  }

  /** @param {TraceEvent} e */
  addMember(e) {
    const member = this.clients.member(e);
    for (const place of e.partitions.map(placeOf)) {
      if (!this.of(place).some(({ suspects }) => suspects.has(member))) entry(this.due, place, Set).add(member);
    }
  }

  /** @type {(e: TraceEvent, asked: TraceEvent) => Cursor} */
  open(e, asked) {
    const [{ seq, connection }, client, place, from] = [e, caller(e), placeOf(asked), asked.offset];
    const cursors = entry(this.cursors, place, Map);
    if (!cursors.has(connection)) {
      const [at, due] = [this.momentOf(e, place), entry(this.due, place, Set)];
      const owners = this.ownersNamed(client, place, at);
      const wouldBegin = (member) =>
        owners.includes(member) && (this.clients.committed(place, member.group, at) ?? from) === from;
      const late = [...due].filter((it) => it.client === client && e.time_ms - it.changedMs < LATE_FETCH_MS);
      const suspects = new Map([...owners, ...late].map((it) => [it, wouldBegin(it)]));
      owners.forEach((member) => due.delete(member));
      const begun = new Set(this.of(place).flatMap(({ beginners }) => ifAlone(beginners)));
      const beginners = [...suspects.keys()].filter((it) => !begun.has(it));
      const after = this.of(place).filter((it) => it.client === client && this.wasCutOffAt(it, from, seq));
      const whence = { suspects, beginners, after };
      cursors.set(connection, { connection, client, place, seq, from, low: from, deliveries: [], ...whence });
    }
    return cursors.get(connection);
  }

  /** Whether an election or a failed Fetch has stopped it at this offset. */
  wasCutOffAt(/** @type {Cursor} */ cursor, /** @type {number} */ offset, /** @type {number} */ seq) {
    const last = cursor.deliveries.at(-1) ?? { seq: cursor.seq, end: cursor.from };
    const cut = Math.max(this.logs.state(cursor.place, seq)?.elected ?? 0, this.failures.get(cursor.connection) ?? 0);
    return last.end === offset && last.seq < cut;
  }

  /** The step by which a Fetch's sender goes. A zombie reads what it owned when it was frozen. */
  momentOf(/** @type {TraceEvent} */ e, /** @type {string} */ place) {
    const { frozen = e.seq } = (e.process && this.clients.process(e.process, e.seq)) || {};
    return this.ownersNamed(caller(e), place, e.seq).length ? e.seq : frozen;
  }

  /** An owner that commits a new offset has come there by one of its connections. */
  addCommit(/** @type {TraceEvent} */ e) {
    const { seq, group, offset } = e;
    const [place, member] = [placeOf(e), this.clients.owner(group, placeOf(e), seq)];
    const isNew = !this.clients.gaps.length && offset !== this.clients.committed(place, group, seq - 1);
    if (member?.id !== e.member_id || !isNew) return;
    const hasCome = ({ client, from, low, deliveries }) =>
      client === member.client && low <= offset && offset <= Math.max(from, deliveries.at(-1)?.high ?? 0);
    const able = this.of(place).filter(hasCome);
    if (able.length && !member.readBy.has(place)) member.readBy.set(place, seq);
    const [cursor] = ifAlone(able);
    if (cursor?.deliveries.at(-1)?.seq > member.joined) entry(this.committers, cursor.connection, Set).add(member);
  }

  /** @type {(place: string) => Cursor[]} */
  of(place) {
    return [...(this.cursors.get(place)?.values() ?? [])];
  }

  /** @type {(client: string, place: string, seq: number) => Member[]} */
  ownersNamed(client, place, seq) {
    return this.clients.owners(place, seq).filter((member) => member.client === client);
  }

  /** Each tie takes a connection from the others' choices, which may leave one of them with only one. */
  solve() {
    this.ties = new Map([...this.committers].map(([connection, members]) => [connection, new Set(members)]));
    const places = [...this.cursors.keys()].map((place) => this.of(place));
    for (let news = [0]; news.length; ) {
      const claims = new Map();
      for (const cursors of places) {
        const free = cursors.filter((cursor) => !this.tiedTo(cursor).length);
        const choices = new Map();
        free.forEach((cursor) => cursor.suspects.forEach((_, member) => entry(choices, member, Array).push(cursor)));
        for (const [member, own] of choices) {
          this.claimsOf(member, own, cursors).forEach((it) => entry(claims, it, Array).push(member));
        }
      }
      news = [...claims].filter(([, members]) => members.length === 1);
      news.forEach(([{ connection }, [member]]) => entry(this.ties, connection, Set).add(member));
    }
  }

  /**
   * An owner reads its partition: by the only cursor that can be its first, and then by those that take up
   * from its own.
   * @type {(member: Member, choices: Cursor[], cursors: Cursor[]) => Cursor[]}
   */
  claimsOf(member, choices, cursors) {
    const whose = (cursor) => (this.tiedTo(cursor).length ? this.tiedTo(cursor) : [...cursor.suspects.keys()]);
    const isKin = (other) => other === member || mayBeOneConsumer(other, member);
    const isOwn = (cursor) =>
      this.tiedTo(cursor).some((it) => it === member || (cursor.suspects.has(member) && isKin(it)));
    // An owner may lose a partition before it has fetched, so what another may need is not taken from it.
    const hasBegun = (other, { seq }) => cursors.some((it) => it.seq < seq && this.tiedTo(it).includes(other));
    const fits = (cursor) => cursor.beginners.every((it) => it === member || hasBegun(it, cursor));
    if (cursors.some(isOwn)) {
      const takesUp = ({ after, owners = [member] }) => after.length && after.every(isOwn) && owners.includes(member);
      const areRivals = (a, b) => a !== b && a.after[0] === b.after[0] && a.after.length === b.after.length;
      return choices.filter((it) => takesUp(it) && fits(it) && !cursors.some((other) => areRivals(it, other)));
    }
    // One that has come back may read on by an older connection.
    const mayBeIts = (it) =>
      whose(it).some((other) => (this.tiedTo(it).length ? isKin(other) : other.namesakes === member.namesakes));
    const mayBeOld = (it) => it.seq < choices[0].seq && it.deliveries.at(-1)?.seq > member.joined && mayBeIts(it);
    // A member may seek, so where a cursor begins never rules it out as a rival.
    const early = choices.filter(({ place, seq }) => seq < (member.readBy.get(place) ?? Infinity));
    const [first] = ifAlone(early.filter(({ after }) => !after.some((it) => early.includes(it))));
    if (!first?.suspects.get(member) || !fits(first) || cursors.some(mayBeOld)) return [];
    // Nor may it be the reconnect of anyone who still reads.
    const isDone = (other) => other.namesakes === member.namesakes || other.left < first.seq;
    return first.after.every((it) => whose(it).length && whose(it).every(isDone)) ? [first] : [];
  }

  /** Some libraries let the consumers of several groups share a connection. */
  tiedTo(/** @type {Cursor} */ { connection, place }) {
    if (!this.ties) this.solve();
    return [...(this.ties.get(connection) ?? [])].filter(({ namesakes }) => namesakes.places.has(place));
  }

  /** @type {(cursor: Cursor) => string | undefined} */
  groupOf(cursor) {
    return ifAlone([...new Set(this.tiedTo(cursor).map(({ group }) => group))])[0];
  }

  /** Its member's name, or else only its client id. */
  nameOf(/** @type {Cursor} */ cursor, /** @type {number} */ seq) {
    const group = this.groupOf(cursor);
    if (group === undefined) return cursor.client;
    const tied = this.tiedTo(cursor);
    const present = [...(this.clients.group(group, seq)?.members.values() ?? [])].map(({ member }) => member);
    const current = tied.find((member) => present.includes(member));
    const mayBeBack = present.some((member) => mayBeOneConsumer(member, tied[0]));
    return current?.name ?? (mayBeBack ? cursor.client : tied[0].name);
  }

  /** @type {(e: TraceEvent) => Cursor[]} Those of a step of a Fetch. */
  cursorsOf(e) {
    return (e.partitions ?? [e]).flatMap((asked) => this.cursors.get(placeOf(asked))?.get(e.connection) ?? []);
  }

  /**
   * The deliveries of the record that an offset held at a step.
   * @type {(place: string, offset: number, seq: number) => Delivery[]}
   */
  deliveriesOf(place, offset, seq) {
    const all = this.of(place).flatMap(({ deliveries }) => deliveries);
    return all.filter((it) => this.brings(it, offset, seq)).sort(bySeq);
  }

  /** @type {(delivery: Delivery, offset: number, seq: number) => boolean} */
  brings(delivery, offset, seq) {
    return delivery.offset <= offset && offset < delivery.end &&
      this.logs.holdsSameRecord(delivery.cursor.place, offset, seq, delivery.seq);
  }

  /**
   * When the first of these records was last given to the same group, or on the same connection.
   * @type {(e: TraceEvent, answer: TraceEvent) => Delivery | undefined}
   */
  deliveryBefore({ seq, connection }, answer) {
    const place = placeOf(answer);
    const own = this.cursors.get(place).get(connection);
    const group = this.groupOf(own);
    const isSameReader = (cursor) =>
      (group === undefined ? cursor === own && own.suspects.size < 2 : this.groupOf(cursor) === group);
    const first = this.logs.firstRecord(place, answer.offset, answer.end_offset, seq);
    const last = ({ deliveries }) => {
      for (let index = indexAt(deliveries, seq - 1); index >= 0 && deliveries[index].high > first; index--) {
        if (this.brings(deliveries[index], first, seq)) return deliveries[index];
      }
      return [];
    };
    const since = this.clients.group(group, seq)?.since ?? 0;
    return this.of(place).filter(isSameReader).flatMap(last).sort(bySeq).findLast((it) => it.seq > since);
  }

  /**
   * How far each group has come in a partition, and then each connection whose group is unknown.
   * @type {(place: string, seq: number) => Progress[]}
   */
  progress(place, seq) {
    const { clients } = this;
    const [groups, others] = [new Map(), []];
    const of = (group) => Object.assign(entry(groups, group, Object), { group, name: group });
    clients.owners(place, seq).forEach(({ group }) => of(group));
    for (const group of clients.offsets.get(place)?.keys() ?? []) {
      if (clients.committed(place, group, seq) !== undefined || clients.pending(place, group, seq).length) of(group);
    }
    const { created = 0 } = this.logs.state(place, seq);
    const latest = this.of(place).map(({ deliveries }) => clients.recent(deliveries, seq));
    for (const delivery of latest.filter((it) => it?.seq > created).sort(bySeq)) {
      const { client, connection, suspects } = delivery.cursor;
      const group = this.groupOf(delivery.cursor);
      if (group === undefined) {
        others.unshift({ name: client, connection, delivery });
        for (const { group } of suspects.keys()) of(group).isUnclear ||= delivery.end > (of(group).delivery?.end ?? 0);
      } else if (delivery.seq > (clients.group(group, seq)?.since ?? 0)) {
        Object.assign(of(group), { delivery, isUnclear: false });
      }
    }
    return [...groups.values(), ...others];
  }
}

/** @type {(e: TraceEvent) => TraceEvent[]} The answers in which a step brings records. */
const delivered = (e) =>
  (e.sent && e.api === "Fetch" ? e.partitions.filter((answer) => !answer.error && answer.end_offset !== undefined) : []);
