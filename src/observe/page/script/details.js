// The bottom of the page: how things stand after the selected step.

/** So many characters of a key or value are shown here. */
const FIELD_IN_DETAILS = 200;
const LISTED_GROUPS = 5;
const LISTED_MEMBERS = 20;

/**
 * The partition to draw for a step. One that concerns none borrows from those before it, so that the picture stays put.
 * @type {(e: TraceEvent) => string | undefined}
 */
function placeNear(e) {
  const topic = $("topic").value;
  for (let index = indexAt(steps, e.seq); index >= 0; index--) {
    const places = model.places(steps[index]).filter((place) => model.logs.state(place, e.seq));
    if (places.length) return places.find((place) => topicOf(place) === topic) ?? places[0];
  }
}

/** @type {(e: TraceEvent | undefined) => void} */
function showPartition(e) {
  const record = e && linked?.seq === e.seq ? linked : undefined;
  const place = e && ($("partition").value || (record ? placeOf(record) : placeNear(e)));
  const state = model.logs.state(place, e?.seq);
  const exists = state && !state.deleted;
  fill($("caption"), state ? `${place} after step ${e.seq}` : "");
  fill($("knows"), e ? say(knows(e, state, model)) : "");
  fill($("readable"), exists ? `${place}: ${readable(state, e.seq, model)}` : "–");
  $("legend").hidden = !exists;
  if (!exists) return fill($("picture"), say([state ? "It has been deleted." : "No partition to show at this step.", "quiet"]));
  const write = model.requests.get(e.request)?.writes.find((write) => placeOf(write) === place && write.seq <= e.seq);
  const focus = [record, e.event === "marker" && e, write].find((it) => it && placeOf(it) === place)?.offset;
  const drawn = $("picture").firstChild;
  fill($("picture"), picture(place, e.seq, focus, $("picture").clientWidth, model));
  if ($("picture").firstChild !== drawn) scrollToFocus($("picture"));
}

/** Where the picture is too wide, it shows as much of the log's end as leaves the step's own batch in view. */
function scrollToFocus(/** @type {HTMLElement} */ frame) {
  frame.scrollLeft = frame.scrollWidth;
  const left = frame.querySelector(".focus")?.getBoundingClientRect().left ?? Infinity;
  frame.scrollLeft += Math.min(0, left - frame.getBoundingClientRect().left - 4);
}

/**
 * Who owns what, in the step's own groups first.
 * @type {(e: TraceEvent) => HTMLElement[]}
 */
function owners(e) {
  const names = new Set([...model.groupsOf(e), ...model.clients.groups.keys()]);
  const groups = [...names].map((name) => [name, model.clients.group(name, e.seq)]).filter(([, group]) => group?.members.size);
  const listed = groups.slice(0, LISTED_GROUPS).flatMap(([name, { state, generation, members }]) => [
    element("p", "", element("b", "", name), ` is ${state}, generation ${generation}`),
    ...[...members.values()].slice(0, LISTED_MEMBERS).map(({ member, places }) => {
      const [who, tone] = memberAt(member, e.seq, model);
      return element("p", "", say([`${who}: `, tone]), places.join(", ") || "nothing");
    }),
    ...(members.size > LISTED_MEMBERS ? [element("p", "quiet", `and ${members.size - LISTED_MEMBERS} more`)] : []),
  ]);
  return listed.length ? [element("h2", "", "Who owns what"), ...listed] : [];
}

function showDetails() {
  const e = selected;
  showPartition(e);
  const [text, tone] = e ? happened(e, model, FIELD_IN_DETAILS) : ["No step to show.", "quiet"];
  fill($("happened"), say(text ? [text, tone === "quiet" ? "" : tone] : ["Nothing changes at this step.", "quiet"]));
  fill($("owners"), ...(e ? owners(e) : []));
  fill($("processes"), ...(e ? processesAt(e.seq, model).map(say) : []));
  const json = e && e.event !== "gap" ? JSON.stringify(e, null, 1).split("\n").map(visible).join("\n") : "";
  fill($("json"), new Text(json));
  // It never shrinks, or the list above would jump from step to step.
  const figure = $("picture").parentElement;
  figure.style.minHeight = `${Math.max(244, figure.offsetHeight)}px`;
}
