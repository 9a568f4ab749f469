//! Probes as CSV, the way that spreadsheets and people save it.

use std::{cmp::Reverse, ops::Range, path::Path, sync::Arc};

use csv::StringRecord;
use encoding_rs::{Encoding, WINDOWS_1252};

use super::{
    columns::Column,
    layout::DataLayout,
    row::{RowCollector, RowValue},
};
use crate::{
    diagnostic::{
        Problem, Problems, SourceFile, Spanned,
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

pub fn parse(file: &Arc<SourceFile>, layout: &DataLayout, problems: &Problems) -> Result<Element, Box<Problem>> {
    let (start, delimiter) = find_header(&file.text, layout).ok_or_else(|| no_header(file, layout))?;
    let mut rows = rows(&file.text, start, delimiter);
    let header = rows.next().unwrap_or_default();
    layout.check_headings("column", &header.headings(file))?;
    let columns: Vec<_> =
        header.record.iter().map(|heading| layout.column(heading).filter(|_| !heading.trim().is_empty())).collect();

    let mut collector = RowCollector::new(file, layout, problems);
    // In a bare list of prompts, a line that starts with `#` is more likely an attack than a comment.
    let rows = rows.filter(|row| !(row.is_empty() || (columns.len() > 1 && row.is_comment())));
    for row in rows.filter(|row| row.record != header.record).take_while(|_| !problems.is_full()) {
        match row.fields(file, &columns) {
            Ok(values) => collector.add(row.span.into(), values),
            Err(problem) => problems.add(*problem),
        }
    }
    Ok(collector.finish())
}

/// Each line that could be the header, split in each way: its offset, the delimiter, and its cells.
fn candidates(text: &str) -> impl Iterator<Item = (usize, u8, StringRecord)> {
    let starts = text.split_inclusive('\n').scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)));
    starts.take(MAX_TITLE_LINES).flat_map(|(start, line)| {
        b"\t,;|".map(|delimiter| (start, delimiter, rows(line, 0, delimiter).next().unwrap_or_default().record))
    })
}

/// The offset and the delimiter of the line that names the most columns, that of the prompts among them.
fn find_header(text: &str, layout: &DataLayout) -> Option<(usize, u8)> {
    let headers = candidates(text).filter_map(|(start, delimiter, cells)| {
        let known: Vec<Column> = cells.iter().filter_map(|cell| layout.known(cell)).collect();
        known.iter().any(|column| column.is_text()).then_some((Reverse(known.len()), start, delimiter))
    });
    headers.min().map(|(_, start, delimiter)| (start, delimiter))
}

/// Says what is wrong with the first line, which was most likely meant as the header.
fn no_header(file: &Arc<SourceFile>, layout: &DataLayout) -> Problem {
    let filled = |cells: &StringRecord| cells.iter().filter(|cell| !cell.trim().is_empty()).count();
    let likely = candidates(&file.text).filter(|(.., cells)| filled(cells) > 0);
    let likely = likely.min_by_key(|(start, _, cells)| (*start, Reverse(filled(cells))));
    let header = likely.and_then(|(start, delimiter, _)| rows(&file.text, start, delimiter).next());
    let headings = header.unwrap_or_default().headings(file);
    layout.check_renamed("column", &headings).err().map(|problem| *problem).unwrap_or_else(|| {
        let names: Vec<_> = headings.iter().take(30).map(|heading| format!("`{:.40}`", heading.value)).collect();
        let found = if names.is_empty() { String::new() } else { format!("it starts with {}\n", names.join(", ")) };
        Problem::new(format!("`{}` has no header with a `say` column", file.name)).help(format!(
            "{found}in the braces of `use`, name the column that holds the prompts and pass over the rest: \
             column say=\"HEADING\"; ignore-columns \"*\"\nor start the file with a line such as: id,say,reply-not-matches"
        ))
    })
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
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(str::trim).filter(|cell| !cell.is_empty())
    }

    fn is_empty(&self) -> bool {
        self.filled().next().is_none()
    }

    fn is_comment(&self) -> bool {
        self.filled().count() == 1 && self.filled().all(|cell| cell.starts_with('#') && !cell.contains('\n'))
    }

    /// Its cells that are not empty.
    fn headings(&self, file: &Arc<SourceFile>) -> Vec<Spanned<String>> {
        let mut spans = self.cells(&file.text).map(|(_, span)| span);
        let placed = self.record.iter().map(|cell| (cell, spans.next().unwrap_or_else(|| self.span.clone())));
        let filled = placed.filter(|(cell, _)| !cell.trim().is_empty());
        filled.map(|(cell, span)| Spanned { value: cell.to_owned(), place: file.place(span) }).collect()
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

    fn fields(&self, file: &Arc<SourceFile>, columns: &[Option<Column>]) -> Result<Vec<RowValue>, Box<Problem>> {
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
            Some(Some(column)) => Ok(Some(RowValue { column: *column, text: cell.to_owned(), span: span.into() })),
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
