//! Probes as CSV, the way that spreadsheets and people save it.

use std::{ops::Range, path::Path, sync::Arc};

use csv::StringRecord;
use encoding_rs::{Encoding, WINDOWS_1252};

use super::columns::{self, Column, Field};
use crate::{
    diagnostic::{
        Problem, Problems, SourceFile,
        source::{self, unreadable},
    },
    encoding,
    plan::tree::Element,
};

/// How far down a header is looked for.
const MAX_TITLE_LINES: usize = 100;

/// Reads a file in the encoding that `label` names. Without one it is Unicode, or else Excel's default, Windows-1252.
pub fn read(path: &Path, label: Option<&str>, problems: &Problems) -> Result<Arc<SourceFile>, Box<Problem>> {
    const REMEDY: &str = "save it as \"CSV UTF-8\", or name its encoding after its name: encoding=\"windows-1251\"";
    let bytes = SourceFile::read_bytes(path)?;
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(unreadable(path, "it is a workbook, not text").help("save it as \"CSV UTF-8\"").into());
    }
    let text = match label {
        Some(label) => encoding::decode_as(named_encoding(label)?, &bytes),
        None => encoding::decode(&bytes).or_else(|error| {
            let warning = format!("`{}` is read as Windows-1252, since {error}", source::display(path));
            encoding::decode_as(WINDOWS_1252, &bytes).inspect(|_| problems.warn(Problem::new(warning).help(REMEDY)))
        }),
    };
    SourceFile::at(path, text.map_err(|error| unreadable(path, error).help(REMEDY))?)
}

fn named_encoding(label: &str) -> Result<&'static Encoding, Box<Problem>> {
    let unknown = || Problem::new(format!("unknown encoding `{label}`"));
    Encoding::for_label(label.as_bytes())
        .ok_or_else(|| unknown().help("write it like \"windows-1251\" or \"shift_jis\"").into())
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
