//! From HOCON's syntax to values: merges what is defined more than once, and fills in substitutions.
//!
//! The library's resolver cannot be stopped, and a few lines can make its work double with each. This one pays for
//! each value before it makes it. It knows only the job and the caller's variables: no file, network or environment.

use std::cell::Cell;

use hocon::ScalarType;
use hocon::parser::{AstField, AstNode};
use indexmap::IndexMap;

use super::context::Context;
use super::on_line;
use super::variables::PLACEHOLDERS;
use crate::model::limits::NESTING;
use crate::model::{Problem, Result};

pub struct Node {
    pub line: usize,
    pub content: Content,
}

pub enum Content {
    Null,
    Text(String),
    List(Vec<Node>),
    Fields(IndexMap<String, Node>),
}

pub fn resolve(fields: &[AstField], context: &Context<'_>) -> Result<IndexMap<String, Node>> {
    let mut root = Names::new();
    define(&mut root, fields, 0, context)?;
    Resolver { root: &root, context }.fields(&root, 0)
}

pub fn too_deep() -> String {
    format!("blocks, lists, paths and ${{...}} nest deeper than the limit of {NESTING} levels. Flatten them")
}

fn deeper(depth: usize, levels: usize, line: usize) -> Result<usize> {
    Some(depth + levels).filter(|depth| *depth <= NESTING).ok_or_else(|| on_line(line, too_deep()))
}

fn cannot_join(line: usize) -> Problem {
    on_line(line, "the parts of a value cannot be joined. Write the value out")
}

type Names<'a> = IndexMap<&'a str, Definitions<'a>>;

/// All that is said of one name, in the order of the text.
#[derive(Default)]
struct Definitions<'a> {
    all: Vec<(usize, Definition<'a>)>,
    /// How many at the end are out of sight. A definition that refers to its own name sees only those before it.
    hidden: Cell<usize>,
}

enum Definition<'a> {
    /// Blocks that follow each other, as one.
    Block(Names<'a>),
    /// The values of `+=` that follow each other.
    Additions(Vec<&'a AstNode>),
    Value(&'a AstNode),
}

impl<'a> Definitions<'a> {
    fn block(&mut self, line: usize) -> &mut Names<'a> {
        if !matches!(self.all.last(), Some((_, Definition::Block(_)))) {
            self.all.push((line, Definition::Block(Names::new())));
        }
        let Some((_, Definition::Block(names))) = self.all.last_mut() else { unreachable!("a block was just added") };
        names
    }
}

fn define<'a>(names: &mut Names<'a>, fields: &'a [AstField], depth: usize, context: &Context<'_>) -> Result<()> {
    for AstField { key, value, append, pos } in fields {
        let depth = deeper(depth, key.len(), pos.line)?;
        context.spend(pos.line, key.len(), key.iter().map(String::len).sum())?;
        let Some((last, outer)) = key.split_last() else { continue };
        let block = outer.iter().fold(&mut *names, |names, part| names.entry(part).or_default().block(pos.line));
        let definitions = block.entry(last).or_default();
        match (value, definitions.all.last_mut()) {
            (_, Some((_, Definition::Additions(values)))) if *append => values.push(value),
            _ if *append => definitions.all.push((pos.line, Definition::Additions(vec![value]))),
            (AstNode::Object { fields, .. }, _) => define(definitions.block(pos.line), fields, depth, context)?,
            _ => definitions.all.push((pos.line, Definition::Value(value))),
        }
    }
    Ok(())
}

struct Resolver<'a> {
    root: &'a Names<'a>,
    context: &'a Context<'a>,
}

impl Resolver<'_> {
    fn fields(&self, names: &Names<'_>, depth: usize) -> Result<IndexMap<String, Node>> {
        let mut fields = IndexMap::new();
        for (name, definitions) in names {
            self.context.spend(definitions.all[0].0, 0, name.len())?;
            fields.extend(self.find(definitions, &[], depth + 1)?.map(|node| ((*name).to_owned(), node)));
        }
        Ok(fields)
    }

    /// The value at `path` below a name. Blocks merge with those before them; any other value replaces them.
    fn find(&self, name: &Definitions<'_>, path: &[&str], depth: usize) -> Result<Option<Node>> {
        let is_block = |node: &Node| matches!(node.content, Content::Fields(_));
        let mut found = Vec::new();
        for (index, (line, definition)) in name.all[..name.all.len() - name.hidden.get()].iter().enumerate().rev() {
            self.context.spend(*line, 1, 0)?;
            let (node, is_replaced) = if let (Definition::Block(names), Some((first, rest))) =
                (definition, path.split_first())
            {
                (names.get(first).map(|inner| self.find(inner, rest, depth)).transpose()?.flatten(), false)
            } else {
                let whole = self.definition(name, index, deeper(depth, 0, *line)?)?;
                let is_replaced = whole.as_ref().is_some_and(|whole| !is_block(whole));
                (whole.and_then(|whole| path.iter().try_fold(whole, |node, part| node.into_field(part))), is_replaced)
            };
            let is_last = is_replaced || node.as_ref().is_some_and(|node| !is_block(node));
            found.extend(node);
            if is_last {
                break;
            }
        }
        Ok(found.into_iter().rev().reduce(Node::merged))
    }

    fn definition(&self, name: &Definitions<'_>, index: usize, depth: usize) -> Result<Option<Node>> {
        let (line, definition) = (name.all[index].0, &name.all[index].1);
        let hidden = name.hidden.get();
        let content = match definition {
            // Its fields may refer to each other through its name, which therefore stays in sight.
            Definition::Block(names) => Some(Content::Fields(self.fields(names, depth)?)),
            Definition::Value(value) => {
                name.hidden.set(name.all.len() - index);
                self.value(value, depth)?.map(|node| node.content)
            }
            Definition::Additions(values) => {
                name.hidden.set(name.all.len() - index);
                let mut items = match self.find(name, &[], depth + 1)?.map(|earlier| earlier.content) {
                    None => Vec::new(),
                    Some(Content::List(items)) => items,
                    Some(_) => return Err(cannot_join(line)),
                };
                items.extend(self.values(values.iter().copied(), deeper(depth, 1, line)?)?);
                Some(Content::List(items))
            }
        };
        name.hidden.set(hidden);
        Ok(content.map(|content| Node { line, content }))
    }

    fn values<'b>(&self, values: impl Iterator<Item = &'b AstNode>, depth: usize) -> Result<Vec<Node>> {
        values.filter_map(|value| self.value(value, depth).transpose()).collect()
    }

    /// `None` for an optional substitution that has no value.
    fn value(&self, value: &AstNode, depth: usize) -> Result<Option<Node>> {
        let (line, content) = match value {
            AstNode::Scalar { value, pos, .. } if value.value_type == ScalarType::Null => (pos.line, Content::Null),
            AstNode::Scalar { value, pos, .. } => (pos.line, self.text(&value.raw, pos.line)?),
            AstNode::Array { items, pos } => {
                (pos.line, Content::List(self.values(items.iter(), deeper(depth, 1, pos.line)?)?))
            }
            AstNode::Object { fields, pos } => {
                let mut names = Names::new();
                define(&mut names, fields, depth, self.context)?;
                (pos.line, Content::Fields(self.fields(&names, depth)?))
            }
            AstNode::Concat { nodes, pos } => return self.joined(nodes, pos.line, depth),
            AstNode::Substitution { segments, optional, pos, .. } => {
                let path: Vec<_> = segments.iter().map(|segment| segment.text.as_str()).collect();
                return self.substitute(&path, *optional, pos.line, deeper(depth, 1, pos.line)?);
            }
            AstNode::Include { .. } => unreachable!("a job with an include was refused"),
        };
        self.context.spend(line, 1, 0)?;
        Ok(Some(Node { line, content }))
    }

    fn text(&self, text: &str, line: usize) -> Result<Content> {
        self.context.spend(line, 0, text.len()).map(|()| Content::Text(text.into()))
    }

    fn substitute(&self, path: &[&str], is_optional: bool, line: usize, depth: usize) -> Result<Option<Node>> {
        deeper(0, path.len(), line)?;
        let name = path.join(".");
        self.context.spend(line, path.len(), name.len())?;
        if let Some((first, rest)) = path.split_first()
            && let Some(definitions) = self.root.get(first)
            && let Some(node) = self.find(definitions, rest, depth)?
        {
            return Ok(Some(node));
        }
        let content = match self.context.variables.get(&name) {
            Some(value) => self.text(value, line)?,
            None if PLACEHOLDERS.contains(&name.as_str()) => Content::Text(format!("${{{name}}}")),
            None if is_optional => return Ok(None),
            // The name is left out, since it may be part of a password.
            None => {
                let cause = "a ${...} has no value, or needs its own. Pass -i NAME=VALUE, or -i NAME to take it from \
                             the environment";
                return Err(on_line(line, cause));
            }
        };
        Ok(Some(Node { line, content }))
    }

    /// Values side by side: texts, lists or blocks.
    fn joined(&self, parts: &[AstNode], line: usize, depth: usize) -> Result<Option<Node>> {
        let mut nodes = Vec::new();
        for part in parts {
            let is_space = matches!(part, AstNode::Scalar { separator: true, .. });
            nodes.extend(self.value(part, depth)?.map(|node| (node, is_space)));
        }
        if nodes.iter().any(|(node, _)| matches!(node.content, Content::List(_) | Content::Fields(_))) {
            nodes.retain(|(_, is_space)| !is_space);
        }
        let mut nodes = nodes.into_iter().map(|(node, _)| node);
        let Some(first) = nodes.next() else { return Ok(None) };
        let joined = nodes.try_fold(Node { line, ..first }, Node::followed_by);
        joined.map(Some).ok_or_else(|| cannot_join(line))
    }
}

impl Node {
    fn into_field(self, name: &str) -> Option<Self> {
        if let Content::Fields(mut fields) = self.content { fields.swap_remove(name) } else { None }
    }

    fn merged(mut self, later: Self) -> Self {
        self.merge(later);
        self
    }

    fn merge(&mut self, later: Self) {
        match (&mut self.content, later.content) {
            (Content::Fields(fields), Content::Fields(more)) => {
                for (name, node) in more {
                    match fields.get_mut(&name) {
                        Some(earlier) => earlier.merge(node),
                        None => drop(fields.insert(name, node)),
                    }
                }
            }
            (_, content) => *self = Self { line: later.line, content },
        }
    }

    fn followed_by(self, next: Self) -> Option<Self> {
        let text = |content| match content {
            Content::Text(text) => Some(text),
            Content::Null => Some("null".into()),
            Content::List(_) | Content::Fields(_) => None,
        };
        let content = match (self.content, next.content) {
            (content @ Content::Fields(_), more @ Content::Fields(_)) => {
                return Some(Self { content, ..self }.merged(Self { content: more, ..next }));
            }
            (Content::List(mut items), Content::List(more)) => {
                items.extend(more);
                Content::List(items)
            }
            (first, second) => Content::Text(text(first)? + text(second)?.as_str()),
        };
        Some(Self { content, ..self })
    }
}
