// Which steps are shown and which match the search, and the address that keeps both.

/** @type {Record<string, (e: TraceEvent, model: Model) => (string | undefined)[]>} What each filter knows a step by. */
const FILTERS = {
  topic: (e, model) => model.topicsOf(e),
  group: (e, model) => model.groupsOf(e),
  transaction: (e, model) => [model.transactionOf(e)],
  process: (e) => [e.process, e.member_process, e.name],
  client: (e) => [e.client_id, e.member_client_id],
};
const PARTITION_CHANGES = ["leader", "isr", "replicas", "truncate", "forget-producers", "delete-records", "delete-partition"];
/** A page that opens with more steps hides routine replication. */
const BUSY_STEPS = 300;

/** @type {WeakMap<TraceEvent, string>} */
let searchTexts = new WeakMap();

/**
 * Whether a step may be the cause of those that the filters ask for. Only a filter on its own sort of subject rules it out.
 * @type {(e: TraceEvent, chosen: Record<string, string>, model: Model) => boolean}
 */
function mayBeCause(e, chosen, model) {
  const allows = (filter, name) => (chosen[filter] ?? name) === name;
  if (["gap", "fault", "call-fault", "action", "process"].includes(e.event) || model.requests.get(e.request)?.fault) return true;
  if (e.event === "group" || e.event === "member") return allows("group", e.group);
  if (e.connection && chosen.group && !model.groupsOf(e).length) {
    const owners = model.readers.cursorsOf(e).flatMap(({ suspects }) => [...suspects.keys()]);
    return owners.some(({ group }) => group === chosen.group) &&
      model.topicsOf(e).some((topic) => allows("topic", topic));
  }
  if (e.event === "transaction") return e.state === "PrepareAbort" && allows("transaction", e.transactional_id);
  return PARTITION_CHANGES.includes(e.event) && e.leader_epoch !== 0 && allows("topic", e.topic);
}

/** @type {(e: TraceEvent, model: Model) => boolean} */
function isRoutine(e, model) {
  if (e.event === "high-watermark") return Boolean(e.request) && !released(e, model);
  return Boolean(e.request) && e.event.startsWith("follower");
}

/**
 * The steps to show, and those of them that no filter asks for.
 * @type {(model: Model) => {steps: TraceEvent[], causes: Set<TraceEvent>}}
 */
function filtered(model) {
  const active = Object.keys(FILTERS).map((id) => [id, $(id).value]).filter(([, name]) => name);
  const [chosen, showsRoutine, causes] = [Object.fromEntries(active), $("routine").checked, new Set()];
  const steps = model.events.filter((e) => {
    if (!showsRoutine && isRoutine(e, model)) return false;
    if (active.every(([id, name]) => FILTERS[id](e, model).includes(name))) return true;
    return mayBeCause(e, chosen, model) && causes.add(e);
  });
  return { steps, causes };
}

/** A filter appears once there is something to choose. */
function offerFilters(/** @type {TraceEvent[]} */ events, /** @type {Model} */ model) {
  const own = { topic: (e) => model.ownPlaces(e).map(topicOf), group: (e) => [e.group], transaction: (e) => [e.transactional_id] };
  for (const [id, namesOf] of Object.entries({ ...FILTERS, ...own })) {
    offer($(id), events.flatMap((e) => namesOf(e, model)).filter(Boolean));
    $(id).parentElement.hidden = $(id).length < (id === "process" && !$(id).value ? 3 : 2);
  }
  offer($("partition"), model.logs.states.keys());
}

/** @type {(text: string) => string} */
const asTyped = (text) => text.toLowerCase().replace(/[“”]/g, '"');

/** @type {(e: TraceEvent, model: Model) => string} */
function searchText(e, model) {
  if (!searchTexts.has(e)) {
    const names = [e.event, e.process, e.client_id, e.member_id, model.transactionOf(e)];
    const records = e.payloads?.flatMap(({ key, value, headers }) => [key, value, ...headers.flat()]) ?? [];
    searchTexts.set(e, asTyped([actor(e, model), happened(e, model)[0], told(e, model)[0], ...names, ...records].join("\n")));
  }
  return searchTexts.get(e);
}

/** @type {(steps: TraceEvent[], model: Model) => TraceEvent[]} */
function matching(steps, model) {
  const sought = asTyped($("search").value.trim());
  return sought ? steps.filter((e) => searchText(e, model).includes(sought)) : [];
}

/** The fields that the address keeps, beside `step` and `routine`. */
const KEPT = [...Object.keys(FILTERS), "partition", "search"];

/** Sets the fields as the address has them. Gives its step, or 0. */
function readAddress(/** @type {boolean} */ isBusy) {
  // What was chosen for an earlier cluster at this address means nothing for this one.
  const isStale = history.state && history.state !== head.live;
  history.replaceState(head.live, "", isStale ? location.pathname + location.search : undefined);
  const fragment = location.hash.slice(1);
  const fields = new URLSearchParams(fragment);
  for (const id of KEPT) {
    const value = fields.get(id) ?? "";
    if (id !== "search") offer($(id), [value]);
    $(id).value = value;
    if (value) $(id).parentElement.hidden = false;
  }
  $("routine").checked = fields.has("routine") ? fields.get("routine") !== "false" : !isBusy;
  return Number(fields.get("step") ?? fragment) || 0;
}

/** @type {number | undefined} */
let addressTimer;

/** Browsers refuse to change the address as often as a held key repeats. */
function writeAddress(/** @type {number | undefined} */ step) {
  clearTimeout(addressTimer);
  const fields = [["step", step], ...KEPT.map((id) => [id, $(id).value]), ["routine", String($("routine").checked)]];
  const fragment = new URLSearchParams(fields.filter(([, value]) => value));
  addressTimer = setTimeout(() => history.replaceState(head.live, "", `#${fragment}`), 100);
}
