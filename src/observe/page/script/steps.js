// The list of steps, and the ways to move through it.

/** @type {TraceEvent[]} Those that pass the filters. */
let steps = [];
/** @type {Set<TraceEvent>} Those of them that are shown only because they may be a cause. */
let causes = new Set();
/** @type {TraceEvent[]} Those of them that the search finds. */
let matches = [];
/** @type {TraceEvent | undefined} */
let selected;
/** @type {TraceEvent | undefined} The record and step to which a finding's link has last led. */
let linked;
/** Whether the newest step is to stay selected. Choosing any step ends that. */
let isFollowing = false;

/** @returns {number} */
const rowHeight = () => parseFloat(getComputedStyle($("steps")).getPropertyValue("--row"));

function listSteps() {
  ({ steps, causes } = filtered(model));
  matches = matching(steps, model);
  const held = model.events.length - model.gaps.length;
  const asked = steps.filter((e) => e.event !== "gap" && !causes.has(e)).length;
  const beside = [...causes].filter((e) => e.event !== "gap").length;
  const words = [
    `${asked < held ? `${NUMBERS.format(asked)} of ` : ""}${counted(held, "step")}`,
    beside ? `, and in italics ${NUMBERS.format(beside)} that may be their cause` : "",
    model.dropped ? `; ${counted(model.dropped, "other")} left out` : "",
  ];
  fill($("shown"), words.join(""));
}

/** @type {(e: TraceEvent | undefined) => number} Its place among the matches, from 1, or 0. */
function matchNumber(e) {
  const index = indexAt(matches, e?.seq);
  return e && matches[index] === e ? index + 1 : 0;
}

/** Only the rows in view exist, so the length of the trace costs nothing. */
function showRows() {
  const height = rowHeight();
  $("rows").style.height = `${steps.length * height}px`;
  const first = Math.max(0, Math.floor($("steps").scrollTop / height) - 2);
  const inView = steps.slice(first, first + Math.ceil($("steps").clientHeight / height) + 4);
  childrenFor($("rows"), inView.map(({ seq }) => `${seq}`), () => element("div", "row")).forEach((row, index) => {
    const e = inView[index];
    const when = e.event === "gap" ? [["…"], [""]] : [[`${e.seq}`], [((e.time_ms - model.firstTime) / 1000).toFixed(3)]];
    fill(row, ...[...when, [actor(e, model)], happened(e, model), told(e, model)].map(say).map(titled));
    const classes = { related: e.request && e.request === selected?.request, cause: causes.has(e), match: matchNumber(e), gap: e.event === "gap" };
    for (const [name, applies] of Object.entries(classes)) row.classList.toggle(name, Boolean(applies));
    row.style.top = `${(first + index) * height}px`;
    Object.assign(row, { id: `step-${e.seq}`, role: "option", ariaSelected: e === selected, onmousedown: () => choose(indexAt(steps, e.seq)) });
  });
  const position = matchNumber(selected) ? `${NUMBERS.format(matchNumber(selected))} of ` : "";
  fill($("found"), $("search").value.trim() ? position + counted(matches.length, "match", "matches") : "");
  $("follow").hidden = !head.live || !steps.length || (isFollowing && isAtEnd());
}

/** @returns {boolean} */
function isAtEnd() {
  const { scrollTop, clientHeight, scrollHeight } = $("steps");
  return scrollTop + clientHeight > scrollHeight - rowHeight();
}

/** @type {(index: number, centre?: boolean) => void} */
function moveTo(index, centre = false) {
  index = Math.max(0, Math.min(steps.length - 1, index));
  selected = steps[index];
  // First, since a taller picture leaves less room for the list.
  showDetails();
  showRows();
  const [list, height] = [$("steps"), rowHeight()];
  const top = index * height;
  if (centre) list.scrollTop = top - Math.floor((list.clientHeight / height) * 0.7) * height;
  else list.scrollTop = Math.max(Math.min(list.scrollTop, top), top + height - list.clientHeight);
  list.setAttribute("aria-activedescendant", `step-${selected?.seq}`);
  showRows();
}

function keepAddress() {
  writeAddress(isFollowing ? undefined : selected?.seq);
}

/** A move that the reader asked for. One beyond the last step follows the newest from then on. */
function choose(/** @type {number} */ index, centre = false) {
  isFollowing = head.live && index === Infinity;
  moveTo(index, centre);
  keepAddress();
}

/** Its place in the list, which is given up the filters that would hide it. */
function reveal(/** @type {number} */ seq) {
  const isHidden = () => model.holds(seq) && itemAt(steps, seq)?.seq !== seq;
  for (const undo of [() => Object.keys(FILTERS).forEach((id) => ($(id).value = "")), () => ($("routine").checked = true)]) {
    if (!isHidden()) break;
    undo();
    listSteps();
  }
  return indexAt(steps, seq);
}

/** @param {number} seq */
function jumpTo(seq) {
  choose(reveal(seq), true);
}

/** @param {TraceEvent} finding or one of its links */
function toFinding(finding) {
  linked = finding.offset === undefined ? undefined : finding;
  if (finding.topic && $("partition").value !== placeOf(finding)) $("partition").value = "";
  jumpTo(finding.seq);
}

/** @param {boolean} backwards */
function toTrouble(backwards) {
  const direction = backwards ? -1 : 1;
  for (let index = indexAt(steps, selected?.seq ?? 0) + direction; steps[index]; index += direction) {
    if (isTrouble(steps[index], model)) return choose(index, true);
  }
}

/** To the first match after `seq`, or the last before it, and round the ends. */
function toMatch(/** @type {number} */ seq, backwards = false) {
  const match = backwards ? matches.at(indexAt(matches, seq - 1)) : (matches[indexAt(matches, seq) + 1] ?? matches[0]);
  if (match) jumpTo(match.seq);
}

/** @param {KeyboardEvent} press */
function onKey(press) {
  if (press.ctrlKey || press.metaKey || press.altKey) return;
  if (press.target === $("search")) {
    if (press.key === "Enter") toMatch(selected?.seq ?? 0, press.shiftKey);
    else if (press.key === "Escape") $("steps").focus();
    else return;
    return press.preventDefault();
  }
  // A filter keeps the arrows and their kin. The letters would choose whichever of its names begins with them.
  if (press.target.tagName === "SELECT" && press.key.length > 1) return;
  const page = Math.floor($("steps").clientHeight / rowHeight());
  const moves = { ArrowDown: 1, ArrowRight: 1, j: 1, ArrowUp: -1, ArrowLeft: -1, k: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
  if (press.key === "n" || press.key === "p") toTrouble(press.key === "p");
  else if (press.key === "/") $("search").select();
  else if (press.key in moves) choose(indexAt(steps, selected?.seq ?? 0) + moves[press.key]);
  else return;
  press.preventDefault();
}
