//! Wording that tells what sort of message this is and how it is laid out. The phrases are in `cues.toml`.
//!
//! Cues never give a cause of failure: that is the rules' job.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::phrase::{Found, Phrases, Word, WordLists, words};

/// `cues.toml` says what each one means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cue {
    MailSystem,
    Forwarded,
    Reply,
    Bounce,
    Failure,
    Delay,
    OnlyAWarning,
    GaveUp,
    Success,
    AutoReply,
    Receipt,
    Challenge,
    Complaint,
    Personal,
    Dmarc,
    NeverTried,
    ReturnedMessage,
    Recipient,
    Origin,
    Bystander,
    Hedge,
    Wrapper,
    ListOfCauses,
    BeforeRecipient,
    AtRecipient,
    AtMessage,
}

/// The places where cues are looked for; each has its own phrases.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Section {
    Sender,
    Subject,
    Notice,
    Heading,
    BeforeAddress,
    Cause,
    Command,
}

#[derive(Deserialize)]
struct CueFile {
    words: WordLists,
    cues: BTreeMap<Section, BTreeMap<Cue, Vec<String>>>,
}

static CUES: LazyLock<BTreeMap<Section, Phrases<Cue>>> = LazyLock::new(|| {
    let CueFile { words, cues } = toml::from_str(include_str!("cues.toml")).expect("cues.toml is well formed");
    let compile = |cues: BTreeMap<Cue, Vec<String>>| {
        let mut phrases = Phrases::default();
        for (name, list) in &words {
            phrases.define(name, list).expect("the word lists of cues.toml are well formed");
        }
        for (cue, phrase) in cues.iter().flat_map(|(&cue, list)| list.iter().map(move |phrase| (cue, phrase))) {
            phrases.add(phrase, cue).expect("the phrases of cues.toml are well formed");
        }
        phrases
    };
    cues.into_iter().map(|(section, cues)| (section, compile(cues))).collect()
});

/// The cues found in one text.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cues(u32);

impl Cues {
    pub fn has(self, cue: Cue) -> bool {
        self.0 & (1 << cue as u32) != 0
    }
}

impl Section {
    pub fn cues(self, text: &str) -> Cues {
        self.cues_in(&words(text))
    }

    pub fn cues_in(self, row: &[Word]) -> Cues {
        let mut cues = Cues::default();
        self.find(row, |cue, _| cues.0 |= 1 << cue as u32);
        cues
    }

    /// Calls `found` with each cue and its place, from left to right.
    pub fn find(self, row: &[Word], found: impl FnMut(Cue, Found)) {
        if let Some(phrases) = CUES.get(&self) {
            phrases.find(row, found);
        }
    }
}
