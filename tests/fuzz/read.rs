//! Any bytes are read without a panic, into bounded lines, and no guess or unlinked report suppresses.
//!
//!     mkdir -p tests/fuzz/corpus
//!     cargo fuzz run --fuzz-dir tests/fuzz --sanitizer none read tests/fuzz/corpus samples tests/cases -- \
//!         -max_total_time=1200 -timeout=2

#![no_main]

use std::sync::LazyLock;

use bouncebox::classify::Reader;
use bouncebox::report::{Class, FoundIn};

static READER: LazyLock<Reader> = LazyLock::new(Reader::default);

libfuzzer_sys::fuzz_target!(|raw: &[u8]| {
    for recipient in READER.read(raw).recipients {
        let verdict = recipient.verdict;
        assert!(verdict.diagnostic.len() <= 1000 && !verdict.diagnostic.contains(char::is_control));
        assert!(recipient.found_in != FoundIn::Guess || !verdict.class.suppresses());
        assert!(verdict.class != Class::Hard || verdict.link.is_some());
    }
});
