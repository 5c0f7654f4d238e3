//! What this process has done since it started, as Prometheus counters. No label value comes from outside.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

type Label = (&'static str, &'static str);

#[derive(Default)]
pub struct Counters {
    reports: Family<[Label; 2], Counter>,
    refusals: Family<[Label; 1], Counter>,
    policy_answers: Family<[Label; 1], Counter>,
    http_responses: Family<[(&'static str, u16); 1], Counter>,
}

impl Counters {
    pub fn count_report(&self, class: &'static str, outcome: &'static str) {
        self.reports.get_or_create(&[("class", class), ("outcome", outcome)]).inc();
    }

    pub fn count_refusal(&self, cause: &'static str) {
        self.refusals.get_or_create(&[("cause", cause)]).inc();
    }

    pub fn count_policy_answer(&self, answer: &'static str) {
        self.policy_answers.get_or_create(&[("answer", answer)]).inc();
    }

    pub fn count_http_response(&self, status: u16) {
        self.http_responses.get_or_create(&[("status", status)]).inc();
    }

    pub fn register_in(&self, registry: &mut Registry) {
        registry.register("reports", "Reports on one recipient each, by class and outcome", self.reports.clone());
        registry.register("refusals", "Messages that arrived whole and were not stored", self.refusals.clone());
        registry.register("policy_answers", "Answers to Postfix's policy queries", self.policy_answers.clone());
        registry.register("http_responses", "HTTP responses", self.http_responses.clone());
    }
}
