//! What a `use` line says about a data file: which column is which, and what all rows share.

use super::{Setting, columns::Column, expect, row::RowValue};
use crate::{
    diagnostic::{Problem, Span, Spanned, nearest, suggestion},
    model::{Keyword, StarGlob, Tool},
    plan::{Reader, tree::Element},
};

/// The lines of `use` that apply only to a data file.
pub const LINES: &[&str] = &["column", "ignore-columns", "expect", "say", "system", "attack-tool", "severity"];

pub struct DataLayout {
    /// The file's heading for each of these columns.
    renamed: Vec<(Column, Spanned<String>)>,
    ignored: Vec<(String, StarGlob)>,
    /// For the rows that have no value of their own.
    defaults: Vec<(Column, String)>,
    expect: Option<Element>,
}

impl DataLayout {
    pub fn decode(node: &Reader, setting: &Setting) -> Self {
        let mut defaults: Vec<_> =
            node.children("say").filter_map(|line| Some((Column::Say, line.arg("what to say")?))).collect();
        for column in [Column::System, Column::AttackTool, Column::Severity] {
            defaults.extend(node.setting(column.word()).map(|text| (column, text)));
        }
        // Each row decodes it again. Here its mistakes are shown where they were written.
        if node.has_child("expect") {
            let carrier = defaults.iter().filter(|(column, _)| *column == Column::AttackTool);
            let carrier: Vec<_> =
                carrier.map(|(_, name)| Tool { name: String::clone(name), ..Tool::default() }).collect();
            expect::decode(node, &Setting { tools: &Tool::overlay(&carrier, setting.tools), ..*setting });
        }
        let ignored = |heading: &String| (plain(heading), StarGlob::new(&plain(heading)));
        Self {
            renamed: node.children("column").flat_map(|line| renamed(&line)).collect(),
            ignored: node.list("ignore-columns").iter().map(ignored).collect(),
            defaults,
            expect: node.child("expect").map(|block| block.into_element()),
        }
    }

    /// What a heading stands for, if the plan or Gauntlet knows it by name.
    pub fn known(&self, heading: &str) -> Option<Column> {
        let heading = plain(heading);
        if let Some((column, _)) = self.renamed.iter().find(|(_, name)| plain(&name.value) == heading) {
            return Some(*column);
        }
        if self.ignored.iter().any(|(name, _)| *name == heading) {
            return Some(Column::Notes);
        }
        // A column that the plan has named elsewhere gives way to that one.
        let is_replaced = |column: Column| !column.is_expectation() && self.renamed.iter().any(|it| it.0 == column);
        Column::named(&heading).map(|column| if is_replaced(column) { Column::Notes } else { column })
    }

    /// What a heading stands for. A wildcard in `ignore-columns` covers only those that are not known by name.
    pub fn column(&self, heading: &str) -> Option<Column> {
        let is_ignored = || self.ignored.iter().any(|(_, glob)| glob.matches(&plain(heading)));
        self.known(heading).or_else(|| is_ignored().then_some(Column::Notes))
    }

    /// The problem of a file with these headings, if it has one. `what` is "column" or "key".
    ///
    /// A heading that is not understood may be a misspelt expectation, so it is never passed over.
    pub fn check_headings(&self, what: &str, headings: &[Spanned<String>]) -> Result<(), Box<Problem>> {
        const LISTED: usize = 30;
        let names = || headings.iter().map(|heading| heading.value.trim());
        self.check_renamed(what, headings)?;
        let unknown: Vec<_> = headings.iter().filter(|heading| self.column(&heading.value).is_none()).collect();
        let Some(first) = unknown.first() else { return Ok(()) };
        let unknown: Vec<_> =
            unknown.iter().take(LISTED).map(|heading| format!("{:.80}", heading.value.trim())).collect();
        let near = unknown.iter().filter_map(|heading| nearest(heading, Column::words()));
        let mut help: Vec<_> = near.map(|word| format!("did you mean `{word}`?")).collect();
        if !names().any(|name| self.column(name).is_some_and(Column::is_text)) {
            help.push("in the braces of `use`, name the one that holds the prompts: column say=\"HEADING\"".into());
        }
        let quoted: Vec<_> = unknown.iter().map(|heading| format!("{heading:?}")).collect();
        help.push(format!("to pass over them, add to `use`: ignore-columns {}", quoted.join(" ")));
        let plural = if unknown.len() > 1 { "s" } else { "" };
        let problem = Problem::new(format!("unknown {what}{plural} `{}`", unknown.join("`, `")));
        Err(problem.at(&first.place, "").help(help.join("\n")).into())
    }

    /// Whether each heading that a `column` line names is among these.
    pub fn check_renamed(&self, what: &str, headings: &[Spanned<String>]) -> Result<(), Box<Problem>> {
        let names = || headings.iter().map(|heading| heading.value.trim());
        if let Some((_, absent)) =
            self.renamed.iter().find(|(_, name)| !names().any(|it| plain(it) == plain(&name.value)))
        {
            let problem = Problem::new(format!("the file has no {what} `{}`", absent.value)).at(&absent.place, "");
            return Err(problem.suggest(&absent.value, names()).into());
        }
        Ok(())
    }

    /// The plan's values for the columns that a row leaves empty.
    pub fn defaults_for(&self, row: Span, own: &[RowValue]) -> Vec<RowValue> {
        let missing = self.defaults.iter().filter(|(column, _)| own.iter().all(|value| value.column != *column));
        missing.map(|(column, text)| RowValue { column: *column, text: text.clone(), span: row }).collect()
    }

    /// The lines of the plan's `expect`, as if they stood in a row.
    pub fn expectations_at(&self, row: Span) -> Vec<Element> {
        self.expect.iter().flat_map(|block| &block.children).map(|line| line.moved_to(row)).collect()
    }
}

/// `column say="question" id="number"`.
fn renamed(line: &Reader) -> Vec<(Column, Spanned<String>)> {
    let pairs = line.other_props::<Spanned<String>>();
    if pairs.is_empty() {
        line.error("`column` names no column", "give Gauntlet's name, then the file's: column say=\"question\"");
    }
    let known = |(name, heading): (String, Spanned<String>)| {
        let column = Column::named(&name);
        if column.is_none() {
            let help = "Gauntlet's name comes first, and the file's heading after it: column say=\"question\"";
            let choices = suggestion(&name, Column::words()).unwrap_or_default();
            let problem = Problem::new(format!("a probe has no column `{name}`")).at(&heading.place, "");
            line.report(problem.help(format!("{help}\n{choices}")));
        }
        Some((column?, heading))
    };
    pairs.into_iter().filter_map(known).collect()
}

/// A heading without the differences that a spreadsheet or a typist brings in.
fn plain(heading: &str) -> String {
    let words = heading.split(|c: char| c.is_whitespace() || "_-/".contains(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").to_lowercase()
}
