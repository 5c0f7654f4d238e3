//! Mail as users keep it: single files, folders, Maildirs, mbox files and standard input, as one stream of messages.
//!
//! A path that cannot be read yields an error in its place, and the others go on. An mbox is never held whole.

mod mbox;
mod progress;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::iter;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use self::mbox::Mbox;
pub use self::progress::Progress;

/// One message, and where it came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MailFile {
    /// The path as given, or as found under a given folder.
    pub source: String,
    /// Its place in an mbox, counted from 1.
    pub position: Option<u64>,
    pub raw: Vec<u8>,
}

impl MailFile {
    /// The source and position, for people.
    pub fn name(&self) -> String {
        match self.position {
            Some(position) => format!("{}, message {position}", self.source),
            None => self.source.clone(),
        }
    }
}

/// A path that gave no mail.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct Unreadable {
    path: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("the folder holds no mail")]
    EmptyFolder,
    #[error("it is an Outlook .msg or another Office file; save the message as .eml")]
    Outlook,
    #[error("it is an archive ({0}); unpack it first")]
    Archive(&'static str),
    #[error("it is not mail but {0}")]
    OtherFormat(&'static str),
    #[error("it is UTF-16 text, which mail never is; convert it to UTF-8")]
    Utf16,
    #[error("it is not mail: it does not begin with a header such as From: or Subject:")]
    NoHeader,
    #[error("the mbox has an empty message, or its lines end in CR alone; convert them to LF")]
    EmptyInMbox,
}

type Batch = Vec<Result<MailFile, Unreadable>>;
type Messages = Box<dyn Iterator<Item = Result<MailFile, Unreadable>> + Send>;

#[derive(Clone, Copy, PartialEq)]
pub enum Mboxes {
    Split,
    /// Each file, and standard input, is one message whatever it holds.
    KeepWhole,
}

/// The messages under `paths`, in order, in batches of at most `count`. A batch also ends once it has 8 MiB.
///
/// A folder's files come in the order of their names. `-` is standard input.
pub fn read(paths: &[PathBuf], mboxes: Mboxes, count: usize) -> impl Iterator<Item = Batch> + Send {
    let mut mail = paths.iter().flat_map(move |path| {
        if path.as_os_str() == "-" {
            return read_stream(path, Ok(io::stdin()), mboxes);
        }
        if path.is_dir() { read_folder(path, mboxes) } else { read_stream(path, File::open(path), mboxes) }
    });
    iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < count
            && bytes < 8 << 20
            && let Some(file) = mail.next()
        {
            bytes += file.as_ref().map_or(0, |file| file.raw.len());
            batch.push(file);
        }
        (!batch.is_empty()).then_some(batch)
    })
}

fn failure(path: &Path, cause: impl Into<Cause>) -> Messages {
    Box::new(iter::once(Err(Unreadable { path: path.display().to_string(), cause: cause.into() })))
}

fn read_folder(folder: &Path, mboxes: Mboxes) -> Messages {
    let root = folder.to_owned();
    let mut files = WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || may_hold_mail(entry))
        .filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()))
        .peekable();
    if files.peek().is_none() {
        return failure(folder, Cause::EmptyFolder);
    }
    Box::new(files.flat_map(move |entry| match entry {
        Ok(entry) => read_stream(entry.path(), File::open(entry.path()), mboxes),
        Err(error) => {
            let path = error.path().unwrap_or(&root).to_owned();
            failure(&path, io::Error::from(error))
        }
    }))
}

/// A Maildir keeps mail in `cur`, `new` and its subfolders; the rest is its server's. Elsewhere, all but hidden files.
fn may_hold_mail(entry: &DirEntry) -> bool {
    let is_maildir = |folder: &Path| folder.join("cur").is_dir() && folder.join("new").is_dir();
    let name = entry.file_name().to_string_lossy();
    let in_maildir = || entry.path().parent().is_some_and(is_maildir);
    if entry.file_type().is_dir() {
        if name.starts_with('.') { is_maildir(entry.path()) } else { name != "tmp" || !in_maildir() }
    } else {
        !name.starts_with('.') && (is_single_message(entry.path()) || !in_maildir())
    }
}

/// Such a file is one message even if it opens with a `From ` line, so a `From ` in its body must not split it.
fn is_single_message(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("eml"))
        || path.parent().is_some_and(|folder| folder.ends_with("cur") || folder.ends_with("new"))
}

fn read_stream(path: &Path, stream: io::Result<impl Read + Send + 'static>, mboxes: Mboxes) -> Messages {
    stream
        .map_err(Cause::Io)
        .and_then(|stream| split(path, stream, mboxes))
        .unwrap_or_else(|cause| failure(path, cause))
}

fn split(path: &Path, mut stream: impl Read + Send + 'static, mboxes: Mboxes) -> Result<Messages, Cause> {
    const OPENING: usize = 8 * 1024;
    let source = path.display().to_string();
    let mut raw = Vec::with_capacity(OPENING);
    stream.by_ref().take(OPENING as u64).read_to_end(&mut raw)?;
    let text = raw.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&raw).trim_ascii_start();
    check_is_mail(text)?;
    if mboxes == Mboxes::Split && text.starts_with(b"From ") && !is_single_message(path) {
        return Ok(split_mbox(source, Mbox::open(BufReader::new(io::Cursor::new(text.to_vec()).chain(stream)))?));
    }
    if raw.len() == OPENING {
        stream.read_to_end(&mut raw)?;
    }
    Ok(Box::new(iter::once(Ok(MailFile { source, position: None, raw }))))
}

fn split_mbox(source: String, mbox: Mbox<impl BufRead + Send + 'static>) -> Messages {
    Box::new(mbox.zip(1..).map(move |(message, position)| {
        let unreadable = |cause| Err(Unreadable { path: format!("{source}, message {position}"), cause });
        match message {
            Ok(raw) if raw.trim_ascii().is_empty() => unreadable(Cause::EmptyInMbox),
            Ok(raw) => Ok(MailFile { source: source.clone(), position: Some(position), raw }),
            Err(error) => unreadable(Cause::Io(error)),
        }
    }))
}

fn check_is_mail(opening: &[u8]) -> Result<(), Cause> {
    let name_length =
        opening.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)).count();
    if opening.starts_with(b"From ") || (name_length > 0 && opening.get(name_length) == Some(&b':')) {
        return Ok(());
    }
    Err(match infer::get(opening) {
        _ if opening.is_empty() => Cause::Empty,
        _ if opening.starts_with(b"\xff\xfe") || opening.starts_with(b"\xfe\xff") => Cause::Utf16,
        Some(kind) if matches!(kind.extension(), "msi" | "doc" | "xls" | "ppt") => Cause::Outlook,
        Some(kind) if kind.matcher_type() == infer::MatcherType::Archive && kind.extension() != "pdf" => {
            Cause::Archive(kind.extension())
        }
        Some(kind) => Cause::OtherFormat(kind.mime_type()),
        None => Cause::NoHeader,
    })
}
