//! Filler that compresses as mail does: prose a little, signatures and tracking links not at all.

use std::sync::LazyLock;

use data_encoding::BASE64;
use fastrand::Rng;

static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    "the and for with your our this that will have are you can all new more now about after again amber annual answer \
     april arrive autumn balance basket before begin below between bicycle blanket board bottle branch bread bridge \
     bright budget button cabin calendar camera candle canvas carpet catalogue cedar chair change chapter choose circle \
     classic cloud coast coffee collect colour comfort compare copper corner cotton course cover credit current daily \
     design detail dinner discover double early edition evening event every explore fabric family favourite feature \
     field finish first flower follow forest fresh friday garden gather gift glass golden granite green group guide \
     handle harbour harvest health holiday home hour idea include indoor invoice island jacket january journey kitchen \
     ladder lantern large latest learn leather lesson letter library light linen local maple market meadow member \
     minute modern monday month morning mountain museum music native nature north notebook number ocean offer office \
     olive online open orange orchard order outdoor paper parcel partner pattern pepper picture planet pocket popular \
     practice price print project quarter question quick quiet reading ready receipt recipe region renew report review \
     ribbon river round saddle sample saturday season second select series share shelf shipping silver simple small \
     south special spring square station stone store story street studio summer sunday support table thanks ticket \
     timber today together tomorrow total travel update valley value velvet village visit voucher walnut water weather \
     weekend weekly welcome willow window winter wooden workshop yellow"
        .split_whitespace()
        .collect()
});

pub fn word(rng: &mut Rng) -> &'static str {
    super::pick(rng, &WORDS)
}

pub fn phrase(rng: &mut Rng, words: usize) -> String {
    (0..words).map(|_| word(rng)).collect::<Vec<_>>().join(" ")
}

pub fn token(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.alphanumeric()).collect()
}

/// Random bytes as about `length` characters of base64, with `line_break` between its lines.
pub fn base64(rng: &mut Rng, length: usize, line_break: &str) -> String {
    let mut bytes = vec![0; length / 4 * 3];
    rng.fill(&mut bytes);
    bytes.chunks(57).map(|line| BASE64.encode(line)).collect::<Vec<_>>().join(line_break)
}
