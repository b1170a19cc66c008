//! The totals so far, in the OpenMetrics text format.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::{Metric, Metrics, Wait};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn page(metrics: &Arc<Metrics>) -> Result<String, fmt::Error> {
    let (mut registry, mut page) = (Registry::with_prefix("destination_sql"), String::new());
    registry.register_collector(Box::new(Totals(metrics.clone())));
    text::encode(&mut page, &registry).map(|()| page)
}

fn help(metric: Metric) -> &'static str {
    match metric {
        Metric::WrittenRows => "Rows committed to the table or its staging table.",
        Metric::WrittenBytes => "The size of those rows as sent to the database.",
        Metric::Statements => "Statements that loaded those rows.",
        Metric::WriteTime => "Time that writers spent on the table, summed over writers.",
        Metric::Retries => "Attempts repeated after a transient fault.",
        Metric::ChangedValues => "Values that were nulled, cut or rounded to fit.",
        Metric::RejectedRows => "Rows put in the quarantine table.",
        Metric::WithdrawnRows => "Rows that were staged, then rejected by the final table.",
        Metric::LargestRecord => "The longest input line.",
    }
}

struct Totals(Arc<Metrics>);

impl fmt::Debug for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Totals")
    }
}

impl Collector for Totals {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (metrics, totals) = (&self.0, self.0.totals());
        for metric in Metric::ALL {
            let kind = if metric == Metric::LargestRecord { MetricType::Gauge } else { MetricType::Counter };
            let mut family = encoder.encode_descriptor(metric.name(), help(metric), None, kind)?;
            for (table, figures) in metrics.named(&totals) {
                let labels = [("table", table)];
                let sample = family.encode_family(&labels)?;
                match metric {
                    Metric::LargestRecord => ConstGauge::new(figures[metric]).encode(sample),
                    Metric::WriteTime => ConstCounter::new(figures.value(metric)).encode(sample),
                    // A counter may not fall.
                    Metric::WrittenRows => {
                        ConstCounter::new((figures[metric] + figures[Metric::WithdrawnRows]) as u64).encode(sample)
                    }
                    _ => ConstCounter::new(figures[metric] as u64).encode(sample),
                }?;
            }
        }

        let mut single = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let gauge = |value: usize| ConstGauge::new(value as i64);
        let waited = |wait| ConstCounter::new(metrics.waited(wait).as_secs_f64());
        single(
            "read_records",
            "Records read from the source.",
            &ConstCounter::new(metrics.records_read.load(Relaxed)),
        )?;
        single("buffered_bytes", "Bytes held in the buffer.", &gauge(metrics.buffered_bytes.load(Relaxed)))?;
        single("busy_writers", "Connections that are writing.", &gauge(metrics.busy_writers.load(Relaxed)))?;
        single("source_wait_seconds", "Time spent waiting for input.", &waited(Wait::Source))?;
        single("buffer_wait_seconds", "Time that reading paused for a full buffer.", &waited(Wait::Room))
    }
}
