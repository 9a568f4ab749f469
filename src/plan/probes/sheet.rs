//! Probes as CSV, the way that spreadsheets and people save it.

use std::{ops::Range, path::Path, sync::Arc};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv::StringRecord;
use encoding_rs::{Encoding, WINDOWS_1252};

use super::columns::{self, Column, Field};
use crate::{
    diagnostic::{Problem, Problems, SourceFile, source::unreadable},
    encoding,
    plan::tree::Element,
};

/// How far down a header is looked for.
const MAX_TITLE_LINES: usize = 100;

/// Reads a file in the encoding that `label` names, or else in Unicode or Excel's Western default.
pub fn read(path: &Path, label: Option<&str>) -> Result<Arc<SourceFile>, Box<Problem>> {
    let bytes = SourceFile::read_bytes(path)?;
    let unsaved = |why: &str| Err(unreadable(path, why).help("save it as \"CSV UTF-8\"").into());
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return unsaved("it is a workbook, not text");
    }
    let encoding = match label {
        Some(label) => Encoding::for_label(label.as_bytes()).ok_or_else(|| {
            Problem::new(format!("unknown encoding `{label}`")).help("write it like \"windows-1251\" or \"shift_jis\"")
        })?,
        None => match encoding::decode(&bytes) {
            Ok(text) if text.contains('\0') => return unsaved("it holds NUL bytes"),
            Ok(text) => return Ok(SourceFile::at(path, text)),
            Err(error) => guess(&bytes).map_err(|help| unreadable(path, error).help(help))?,
        },
    };
    match encoding.decode(&bytes) {
        (text, _, false) => Ok(SourceFile::at(path, encoding::unix_lines(&text))),
        (_, used, true) => unsaved(&format!("it is not valid {}", used.name())),
    }
}

/// A wrong guess would change a pattern without a word, so only the commonest case is taken on trust.
fn guess(bytes: &[u8]) -> Result<&'static Encoding, String> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let likely = detector.guess(None, Utf8Detection::Deny);
    let partly_unicode =
        Encoding::for_bom(bytes).is_some() || bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
    // Accented letters of the Mac and DOS code pages fall where this one has rare signs, or nothing.
    let western = bytes.iter().all(|byte| matches!(byte, 0..=0x80 | 0x85 | 0x91..=0x97 | 0xa0..));
    if likely != WINDOWS_1252 {
        Err(format!("it looks like {0}: save it as \"CSV UTF-8\", or add encoding=\"{0}\" to this line", likely.name()))
    } else if partly_unicode || !western {
        Err("save it as \"CSV UTF-8\", or name its encoding on this line: encoding=\"macintosh\"".into())
    } else {
        Ok(likely)
    }
}

pub fn parse(file: &Arc<SourceFile>, problems: &Problems) -> Result<Element, Box<Problem>> {
    let (start, delimiter) = find_header(&file.text).ok_or_else(|| {
        Problem::new(format!("`{}` has no header with a `say` column", file.name))
            .help("start it with a line that names the columns, such as: id,say,reply-not-matches")
    })?;
    let mut rows = rows(&file.text, start, delimiter);
    let header = rows.next().unwrap_or_default();
    let mut columns = Vec::new();
    for (heading, span) in header.cells(&file.text) {
        let column = Column::named(heading);
        if column.is_none() && !heading.trim().is_empty() {
            problems.add(Column::unknown("column", heading).at(&file.place(span), ""));
            return Ok(Element::default());
        }
        columns.push(column);
    }
    let probe = |row: Row| {
        let fields = row.fields(file, &columns).map_err(|problem| problems.add(*problem)).ok()?;
        columns::probe(file, row.span.into(), &fields, problems)
    };
    let rows = rows.filter(|row| !row.is_filler() && row.record != header.record).take_while(|_| !problems.is_full());
    Ok(Element { children: rows.filter_map(probe).collect(), ..Element::default() })
}

/// The offset and the delimiter of the line that names the most columns, `say` among them.
fn find_header(text: &str) -> Option<(usize, u8)> {
    let mut found = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n').take(MAX_TITLE_LINES) {
        for delimiter in *b",;\t|" {
            let headings = rows(line, 0, delimiter).next().unwrap_or_default().record;
            let known: Vec<Column> = headings.iter().filter_map(Column::named).collect();
            if known.contains(&Column::Say) {
                found.push((std::cmp::Reverse(known.len()), start, delimiter));
            }
        }
        start += line.len();
    }
    found.into_iter().min().map(|(_, start, delimiter)| (start, delimiter))
}

#[derive(Default)]
struct Row {
    record: StringRecord,
    span: Range<usize>,
}

fn rows(text: &str, start: usize, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(&text.as_bytes()[start..]);
    std::iter::from_fn(move || {
        let (mut record, from) = (StringRecord::new(), start + reader.position().byte() as usize);
        // Text in memory, read with no rule on the number of cells, gives no error.
        reader.read_record(&mut record).ok().filter(|more| *more)?;
        let raw = &text[from..start + reader.position().byte() as usize];
        let from = from + raw.len() - raw.trim_start_matches('\n').len();
        Some(Row { record, span: from..from + raw.trim_matches('\n').len() })
    })
}

impl Row {
    /// An empty row, or a comment on a line of its own.
    fn is_filler(&self) -> bool {
        let mut filled = self.record.iter().map(str::trim).filter(|cell| !cell.is_empty());
        filled.next().is_none_or(|first| first.starts_with('#') && !first.contains('\n') && filled.next().is_none())
    }

    /// Each cell and where it lies, as far as the row is quoted properly. The reader forgives a stray quote, and
    /// would let it swallow the rows that follow.
    fn cells<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (&'a str, Range<usize>)> {
        self.record.iter().scan(self.span.start, |at, cell| {
            let rest = text.get(*at..).unwrap_or_default();
            let written =
                if rest.starts_with('"') { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell.to_owned() };
            let misquoted = !written.starts_with('"') && written.trim_start().starts_with('"');
            let span = *at..*at + written.len();
            *at = span.end + 1;
            (rest.starts_with(&written) && !misquoted).then_some((cell, span))
        })
    }

    fn fields(&self, file: &Arc<SourceFile>, columns: &[Option<Column>]) -> Result<Vec<Field>, Box<Problem>> {
        let cells: Vec<_> = self.cells(&file.text).collect();
        if cells.len() < self.record.len() {
            let at = cells.last().map_or(self.span.start, |(_, span)| span.end + 1);
            let help = "put a quote at its very start and end, with no space outside them, and write each quote \
                        inside it twice";
            let problem = Problem::new("the quotes of this cell are not where CSV has them");
            return Err(problem.at(&file.place(at..at), "it starts here").help(help).into());
        }
        let filled = cells.into_iter().enumerate().filter(|(_, (cell, _))| !cell.trim().is_empty());
        let field = |(index, (cell, span)): (usize, (&str, Range<usize>))| match columns.get(index) {
            Some(Some(column)) => Ok(Some(Field { column: *column, text: cell.to_owned(), span: span.into() })),
            // The row numbers that pandas and R write.
            Some(None) if index == 0 && cell.trim().parse::<u64>().is_ok() => Ok(None),
            _ => Err(Problem::new("this cell is under no heading")
                .at(&file.place(span), "")
                .help("name its column; or, if it belongs to the cell before it, put that cell in double quotes")
                .into()),
        };
        filled.map(field).filter_map(Result::transpose).collect()
    }
}
