//! The medians, as Markdown tables and an SVG chart.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use crate::brokers::Kind;
use crate::load::{Load, Run};
use crate::{FETCH_LARGE, FETCH_SMALL, LARGE, SMALL};

pub struct Sample {
    pub kind: Kind,
    pub load: Load,
    pub run: Run,
    pub start: Option<Duration>,
    pub idle: Option<f64>,
    pub idle_anonymous: Option<f64>,
}

type Measure = fn(&Sample) -> Option<f64>;

/// The summary's rows, each over the runs of one load or of all. The chart shows the first four.
const SUMMARY: [(&str, Option<Load>, Measure); 9] = [
    ("CPU per one-record request, µs", Some(SMALL), CPU),
    ("Start to first Metadata reply, ms", None, |sample| {
        Some(sample.start?.as_secs_f64() * 1e3)
    }),
    ("Produce, 16 KiB batches, MB/s", Some(LARGE), THROUGHPUT),
    ("Fetch, 16 KiB batches, MB/s", Some(FETCH_LARGE), THROUGHPUT),
    (
        "Fetch, one-record batches, MB/s",
        Some(FETCH_SMALL),
        THROUGHPUT,
    ),
    ("Idle memory, MiB", None, |sample| {
        Some(sample.idle? / f64::from(1 << 20))
    }),
    (
        "Idle memory without code and libraries, MiB",
        None,
        |sample| Some(sample.idle_anonymous? / f64::from(1 << 20)),
    ),
    (
        "Memory per byte stored, 16 KiB batches",
        Some(LARGE),
        MEMORY,
    ),
    (
        "Memory per byte stored, one-record batches",
        Some(SMALL),
        MEMORY,
    ),
];
const CPU: Measure = |sample| sample.run.cpu_us_per_request;
const THROUGHPUT: Measure = |sample| Some(sample.run.megabytes_per_second);
/// The mock keeps only the last 5 MiB of a partition, and Kafka keeps its log in files.
const MEMORY: Measure = |sample| {
    let keeps_all = !matches!(sample.kind, Kind::Mock | Kind::Kafka);
    sample.run.memory_per_byte.filter(|_| keeps_all)
};

pub struct Results {
    pub samples: Vec<Sample>,
    conditions: String,
}

/// Three significant digits.
fn number(value: Option<f64>) -> String {
    value.map_or("–".into(), |value| {
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        format!("{value:.decimals$}")
    })
}

impl Results {
    pub fn new(rounds: usize) -> Self {
        let read = |file| fs::read_to_string(file).unwrap_or_default();
        let (cpus, load) = (read("/proc/cpuinfo"), read("/proc/loadavg"));
        let model = cpus
            .lines()
            .find_map(|line| line.strip_prefix("model name\t: "));
        Self {
            samples: Vec::new(),
            conditions: format!(
                "Medians of {rounds} rounds on {} cores of {}, with a load average of {} at the start.",
                std::thread::available_parallelism().unwrap(),
                model.unwrap_or("an unknown processor"),
                load.split(' ').next().unwrap_or_default(),
            ),
        }
    }

    fn kinds(&self) -> BTreeSet<Kind> {
        self.samples.iter().map(|sample| sample.kind).collect()
    }

    fn of(&self, kind: Kind, load: Option<Load>) -> impl Iterator<Item = &Sample> {
        let wanted = move |sample: &&Sample| {
            sample.kind == kind && load.is_none_or(|load| load == sample.load)
        };
        self.samples.iter().filter(wanted)
    }

    fn median(&self, kind: Kind, load: Option<Load>, measure: Measure) -> Option<f64> {
        let mut values: Vec<f64> = self.of(kind, load).filter_map(measure).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    }

    fn row(&self, title: &str, cell: impl Fn(Kind) -> String) -> String {
        let cells: Vec<String> = self.kinds().into_iter().map(cell).collect();
        format!("| {title} | {} |\n", cells.join(" | "))
    }

    fn head(&self, title: &str) -> String {
        self.row(title, |kind| kind.name().into()) + &self.row("---", |_| "--:".into())
    }

    pub fn summary(&self) -> String {
        let mut text = format!("{}\n\n{}", self.conditions, self.head(""));
        for (title, load, measure) in SUMMARY {
            text += &self.row(title, |kind| number(self.median(kind, load, measure)));
        }
        text
    }

    pub fn every_load(&self) -> String {
        let mut text = String::from(
            "Each cell has thousands of requests a second, p50/p99 latency in µs, and the broker's CPU in µs a request.\n\
             ✗ marks logs that did not end at the offsets that the distinct records add up to.\n\n",
        );
        text += &self.head("Work, batch, connections × in flight");
        for load in BTreeSet::from_iter(self.samples.iter().map(|sample| sample.load)) {
            text += &self.row(&load.to_string(), |kind| self.cell(kind, load));
        }
        text
    }

    fn cell(&self, kind: Kind, load: Load) -> String {
        let median = |measure| number(self.median(kind, Some(load), measure));
        match self
            .of(kind, Some(load))
            .map(|sample| sample.run.exact)
            .min()
        {
            None => number(None),
            Some(exact) => format!(
                "{} · {}/{} · {}{}",
                median(|sample| Some(sample.run.requests_per_second / 1e3)),
                median(|sample| Some(sample.run.p50_us)),
                median(|sample| Some(sample.run.p99_us)),
                median(CPU),
                if exact { "" } else { " ✗" },
            ),
        }
    }

    /// Four panels of bars. A bar over ten times the second largest of its panel is cut off.
    pub fn chart(&self) -> String {
        let mut svg = String::from(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 800 340' font-family='sans-serif' font-size='13'>\n\
             <rect width='800' height='340' fill='#fff'/>\n",
        );
        for (panel, (title, load, measure)) in SUMMARY.into_iter().take(4).enumerate() {
            let (x, mut y) = (20 + panel % 2 * 400, 28 + panel / 2 * 165);
            let better = if panel < 2 { "less" } else { "more" };
            svg += &format!(
                "<text x='{x}' y='{y}'><tspan font-weight='bold'>{title}</tspan> ({better} is better)</text>\n"
            );
            let bar = |kind| Some((kind, self.median(kind, load, measure)?));
            let bars: Vec<(Kind, f64)> = self.kinds().into_iter().filter_map(bar).collect();
            let mut values: Vec<f64> = bars.iter().map(|(_, value)| *value).collect();
            values.sort_by(|a, b| b.total_cmp(a));
            let full = match values[..] {
                [first, second, ..] if first > 10.0 * second => 1.25 * second,
                [first, ..] => first,
                [] => continue,
            };
            for (kind, value) in bars {
                y += 23;
                let (width, cut) = (
                    230.0 * (value / full).min(1.0),
                    if value > full { "… " } else { "" },
                );
                let fill = if kind == Kind::Klamm {
                    "#0b6e99"
                } else {
                    "#b8c0c8"
                };
                svg += &format!(
                    "<g transform='translate({x} {y})'><text>{}</text>\
                     <rect x='52' y='-13' width='{width:.1}' height='17' fill='{fill}'/>\
                     <text x='{:.1}'>{cut}{}</text></g>\n",
                    kind.name(),
                    width + 58.0,
                    number(Some(value)),
                );
            }
        }
        svg + "</svg>\n"
    }
}

/// Replaces the chart, and what stands between the two markers of each page.
pub fn publish(results: &Results) {
    const MARKER: &str = "<!-- wire benchmark -->\n";
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for (page, table) in [
        ("docs/performance.md", results.summary()),
        ("benches/README.md", results.every_load()),
    ] {
        let text = fs::read_to_string(root.join(page)).unwrap();
        let mut parts: Vec<&str> = text.split(MARKER).collect();
        let table = format!("\n{table}\n");
        parts[1] = &table;
        fs::write(root.join(page), parts.join(MARKER)).unwrap();
    }
    fs::write(root.join("docs/performance.svg"), results.chart()).unwrap();
}
