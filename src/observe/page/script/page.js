// Reads the page's data, and sets it going.

/** @type {(page: Document) => Promise<[head: any, events: TraceEvent[]]>} */
async function dataOf(page) {
  const [head, events] = JSON.parse(page.getElementById("data").textContent);
  if (Array.isArray(events)) return [head, events];
  const gzip = Uint8Array.from(atob(events), (character) => character.charCodeAt(0));
  return [head, await new Response(new Blob([gzip]).stream().pipeThrough(new DecompressionStream("gzip"))).json()];
}

const [head, saved] = await dataOf(document);
let model = new Model(head);

/** @type {(events: TraceEvent[], report: any) => void} */
function take(events, report) {
  events.forEach((e) => model.add(e));
  model.findings = report.findings;
  // These may change whose the earlier steps are.
  if (events.some((e) => ["member", "first-fetch"].includes(e.event))) searchTexts = new WeakMap();
  offerFilters(events, model);
  showReport(report);
}

/** It opens where the story is: at the step in the address, the first finding, or the end of the first request that met a fault. */
function openAddress() {
  const asked = readAddress(model.events.length > BUSY_STEPS);
  listSteps();
  const finding = model.findings.find(({ seq }) => seq && itemAt(steps, seq)?.seq === seq && model.holds(seq));
  const fault = steps.find(isFault);
  const story = matches[0] ?? finding ?? model.requests.get(fault?.request)?.response ?? fault;
  isFollowing = head.live && !asked && !story;
  moveTo(asked ? reveal(asked) : indexAt(steps, story?.seq ?? Infinity), true);
}

function start() {
  const swatch = ([status, name]) => element("span", "", element("span", `cell ${status}`), name);
  $("legend").append(...Object.entries(LEGEND).map(swatch));
  $("live").hidden = !head.live;
  take(saved.splice(0), head.report);
  for (const id of [...Object.keys(FILTERS), "routine"]) {
    $(id).onchange = () => {
      listSteps();
      moveTo(isFollowing ? Infinity : indexAt(steps, selected?.seq ?? 0), true);
      keepAddress();
    };
  }
  $("partition").onchange = () => {
    showDetails();
    keepAddress();
  };
  $("search").oninput = () => {
    matches = matching(steps, model);
    toMatch((selected?.seq ?? 0) - 1);
    showRows();
    keepAddress();
  };
  $("follow").onclick = () => choose(Infinity);
  $("steps").onscroll = showRows;
  new ResizeObserver(showRows).observe($("steps"));
  window.onresize = () => (isFollowing ? moveTo(Infinity) : showDetails());
  document.onkeydown = onKey;
  window.onhashchange = openAddress;
  openAddress();
  if (head.live) setTimeout(poll, POLL_MS, 1, 0);
}

start();
