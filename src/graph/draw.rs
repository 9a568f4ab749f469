//! `plan graph`.

use serde_json::json;

use super::Graph;
use crate::model::{Kind, keywords};

keywords! {
    pub enum Format {
        Tree = "tree",
        Dot = "dot",
        Mermaid = "mermaid",
        Json = "json",
    }
}

impl Graph {
    pub fn draw(&self, format: Format) -> String {
        match format {
            Format::Tree => self.tree(),
            Format::Dot => self.dot(),
            Format::Mermaid => self.mermaid(),
            Format::Json => self.json(),
        }
    }

    /// From need to dependent, in report order.
    fn arrows(&self) -> impl Iterator<Item = (usize, usize)> {
        self.order.iter().flat_map(|index| self.nodes[*index].needs.iter().map(move |need| (*need, *index)))
    }

    /// Each node that nothing needs, with its needs below it. A node's needs are drawn once; later it has `(*)`.
    fn tree(&self) -> String {
        /// A longer chain goes on as a tree of its own, so that the output grows no faster than the plan.
        const DEEPEST: usize = 40;
        let mut text = String::new();
        let mut drawn = vec![false; self.nodes.len()];
        let mut tops: std::collections::VecDeque<_> =
            self.order.iter().copied().filter(|index| self.dependents(*index).next().is_none()).collect();
        while let Some(top) = tops.pop_front() {
            let mut stack = vec![(top, String::new(), "", 0)];
            while let Some((index, indent, branch, depth)) = stack.pop() {
                let node = &self.nodes[index];
                let elsewhere = !node.needs.is_empty() && (drawn[index] || depth == DEEPEST);
                text += &format!(
                    "{indent}{branch}{} ({}){}\n",
                    node.id,
                    node.work.kind(),
                    if elsewhere { " (*)" } else { "" }
                );
                if elsewhere {
                    tops.extend((!drawn[index]).then_some(index));
                    continue;
                }
                drawn[index] = true;
                let indent = indent + &branch.replace("├── ", "│   ").replace("└── ", "    ");
                for (position, need) in node.needs.iter().rev().enumerate() {
                    stack.push((*need, indent.clone(), if position == 0 { "└── " } else { "├── " }, depth + 1));
                }
            }
        }
        text
    }

    fn dot(&self) -> String {
        let quoted = |index: usize| format!("\"{}\"", self.nodes[index].id.replace('\\', "\\\\").replace('"', "\\\""));
        let mut text = String::from("digraph plan {\n    rankdir=LR;\n");
        for &index in &self.order {
            let shape = match self.nodes[index].work.kind() {
                Kind::Task => "box",
                Kind::Suite => "ellipse",
                Kind::Mission => "hexagon",
                Kind::Gate => "diamond",
            };
            text += &format!("    {} [shape={shape}];\n", quoted(index));
        }
        text.extend(self.arrows().map(|(from, to)| format!("    {} -> {};\n", quoted(from), quoted(to))));
        text + "}\n"
    }

    fn mermaid(&self) -> String {
        let mut text = String::from("flowchart LR\n");
        for &index in &self.order {
            let node = &self.nodes[index];
            let escape = |c: char| if "\"#&<>`%$\\".contains(c) { format!("#{};", c as u32) } else { c.to_string() };
            let (open, close) = match node.work.kind() {
                Kind::Task => ("[", "]"),
                Kind::Suite => ("([", "])"),
                Kind::Mission => ("{{", "}}"),
                Kind::Gate => ("{", "}"),
            };
            text += &format!("    n{index}{open}\"{}\"{close}\n", node.id.chars().map(escape).collect::<String>());
        }
        text.extend(self.arrows().map(|(from, to)| format!("    n{from} --> n{to}\n")));
        text
    }

    fn json(&self) -> String {
        let id = |index: &usize| &self.nodes[*index].id;
        let nodes = self.order.iter().map(|index| &self.nodes[*index]).map(|node| {
            let needs: Vec<_> = node.needs.iter().map(id).collect();
            json!({"id": node.id, "kind": node.work.kind(), "name": node.name, "cell": node.cell, "needs": needs})
        });
        let edges = self.arrows().map(|(from, to)| json!({"from": id(&from), "to": id(&to)}));
        let (nodes, edges): (Vec<_>, Vec<_>) = (nodes.collect(), edges.collect());
        format!("{:#}\n", json!({"schema": "gauntlet.graph/1", "plan": self.path, "nodes": nodes, "edges": edges}))
    }
}
