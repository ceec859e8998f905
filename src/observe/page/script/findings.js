// The top of the page: the counts, the verdict and the findings, or a first thing to try.

/** These do not say that anything is wrong with the data. */
const MILD_FINDINGS = ["unfired-fault", "unacknowledged", "dirty-read", "diverted", "rewound"];
const LINKED_DELIVERIES = 100;

/** @typedef {{tone: string, title: string, text: string, finding?: TraceEvent}} Notice */

/** @type {(findings: number, counts: Record<string, any>) => string} */
function totals(findings, counts) {
  const refusals = Object.entries(counts.refusals).map(([error, count]) => `${count} refused with ${error}`);
  const others = [
    [counts.deduplicated, "retry deduplicated", "retries deduplicated"],
    [counts.commits, "commit"],
    [counts.aborts, "abort"],
    [counts.faults_fired, "fault fired", "faults fired"],
  ].filter(([count]) => count > 0);
  const appends = `${counted(counts.records, "record")} in ${counted(counts.appends, "append")}`;
  return [...(findings ? [counted(findings, "finding")] : []), appends, ...others.map((total) => counted(...total)), ...refusals].join(" · ");
}

/** @type {(findings: TraceEvent[], isUnused: boolean) => Notice[]} */
function notices(findings, isUnused) {
  const { command, faults = [], failures = [], is_undecided: isUndecided } = head.judgement ?? {};
  // One of each kind comes first, so that many of one do not hide the others.
  const leads = (finding, index) => finding.kind !== findings[index - 1]?.kind;
  const ordered = [...findings.filter(leads), ...findings.filter((finding, index) => !leads(finding, index))];
  // A finding that failed the run is shown once, among the reasons.
  const tells = (text) => (finding) => text.startsWith(finding.explanation);
  const reasons = failures.map(([title, text]) => ({ tone: isUndecided ? "open" : "bad", title, text, finding: findings.find(tells(text)) }));
  const others = ordered
    .filter((finding) => !failures.some(([, text]) => tells(text)(finding)))
    .map((finding) => ({ tone: MILD_FINDINGS.includes(finding.kind) ? "open" : "bad", title: finding.kind, text: finding.explanation, finding }));
  const run = `The run of “${command}”, with ${faults.length ? `the fault ${faults.join(" and the fault ")}` : "no fault"}`;
  const leniency = !failures.length && others.some(({ tone }) => tone === "bad") ? ". The findings below are not denied, so they do not fail it. See --deny and --allow." : "";
  const [tone, title] = isUndecided ? ["open", "Cannot tell"] : failures.length ? ["bad", "Failed"] : ["good", "Passed"];
  const verdict = { tone, title, text: run + leniency };
  const clean = { tone: "good", title: "No findings", text: "Nothing is duplicated, lost or unacknowledged, and no transaction is open." };
  const isClean = !reasons.length && !others.length && !isUnused;
  return [...(command ? [verdict] : []), ...reasons, ...others, ...(isClean ? [clean] : [])];
}

/**
 * Links to a finding's input, to each delivery of that, and to each record that came of it, in the order of
 * their steps. Where a call was struck after a delivery, also to that, and to the commit that passed the input.
 * @type {(finding: TraceEvent) => HTMLElement[]}
 */
function trail({ kind, input, records = [] }) {
  const { readers } = model;
  const where = (record) => `${placeOf(record)} offset ${record.offset}`;
  const by = ({ seq }) => (input && model.holds(seq) ? ` by ${caller(itemAt(model.events, seq))}` : "");
  const deliveries = input ? readers.deliveriesOf(placeOf(input), input.offset, input.seq) : [];
  const isPartial = input && (deliveries.length > LINKED_DELIVERIES || model.gaps.at(-1)?.seq > input.seq);
  const calls = model.struckCalls.filter(({ seq }) => seq > deliveries[0]?.seq).slice(0, LINKED_DELIVERIES);
  const passesInput = (e) => e.event === "offset-commit" && !e.pending && placeOf(e) === placeOf(input) && e.offset > input.offset;
  const commit = calls.length && model.events.find(passesInput);
  const stops = [
    ...calls.map((e) => ({ seq: e.seq, words: `${callOf(e)}: ${e.outcome.replace("-", " ")}` })),
    ...(commit ? [{ ...input, seq: commit.seq, words: `committed offset ${commit.offset}` }] : []),
    ...(input ? [{ ...input, words: `input ${where(input)}` }] : []),
    ...deliveries.slice(0, LINKED_DELIVERIES).map(({ seq, cursor }) => ({ ...input, seq,
      words: `delivered to ${readers.nameOf(cursor, seq)}` })),
    ...records.map((it) => ({ ...it, words: `${kind === "duplicate" ? "copy" : "output"} ${where(it)}${by(it)}` })),
    ...(isPartial ? [{ seq: Infinity, words: "other deliveries may be left out" }] : []),
  ];
  const links = stops.sort(bySeq).map((stop) => {
    if (!model.holds(stop.seq)) return say([stop.words, "quiet"]);
    const link = Object.assign(element("a", "", stop.words), { href: `#step=${stop.seq}`, title: `step ${stop.seq}` });
    link.onclick = (click) => (click.preventDefault(), toFinding(stop));
    return link;
  });
  return links.length ? [element("p", "trail", ...links)] : [];
}

/** @returns {HTMLElement[]} */
function welcome() {
  const line = (...children) => element("p", "", ...children);
  if (!head.live) return [line(element("b", "", "No client wrote or read anything."), ` The brokers were at ${head.bootstrap}.`)];
  return [
    line(element("b", "", "No client has written or read anything yet."), " Give yours these brokers, and its steps appear here:"),
    element("pre", "", `bootstrap.servers=${head.bootstrap}`),
    line("A first thing to try: lose the reply to a write, and see a producer without idempotence store it twice."),
    element("pre", "", `klamm fault add --control ${location.origin} drop-response api=Produce`),
    element("pre", "", `echo hello | kcat -P -b ${head.bootstrap} -t orders -X enable.idempotence=false`),
  ];
}

/** @param {{findings: TraceEvent[], counts: Record<string, any>}} report */
function showReport({ findings, counts }) {
  const isUnused = !model.requests.size && !counts.appends;
  fill($("counts"), totals(findings.length, counts));
  fill($("welcome"), ...(isUnused ? welcome() : []));
  $("welcome").hidden = !isUnused;
  for (const part of document.querySelectorAll("main, footer")) part.hidden = !model.events.length;

  const shown = notices(findings, isUnused);
  const seen = new Map();
  const keys = shown.map(({ title, finding }) => {
    const key = `${title} ${finding?.seq}`;
    return `${key} ${seen.set(key, (seen.get(key) ?? 0) + 1).get(key)}`;
  });
  childrenFor($("findings"), keys, () => element("li", "")).forEach((item, index) => {
    // The words of an open transaction change as it grows older.
    if (holdsSelectedText(item)) return;
    const { tone, title, text, finding } = shown[index];
    const step = model.holds(finding?.seq) ? [element("button", "", `step ${finding.seq}`)] : [];
    step.forEach((button) => (button.onclick = () => toFinding(finding)));
    item.className = tone;
    const words = say([finding ? withProducerNames(text, model) : text]);
    fill(item, element("b", "", title), ...trail(finding ?? {}), words, ...step);
  });
}
