//! The shape of a query, with no regard to any table.

use sqlparser::ast::{self, GroupByExpr, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, Statement, TableFactor};

use super::invalid;
use super::lower::Lowering;
use super::parsing::parse_sql;
use crate::model::limits::on_deep_stack;
use crate::model::{Problem, Result, same_name};

#[derive(Clone, Debug)]
pub struct Query {
    pub items: Vec<Item>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Debug)]
pub enum Item {
    /// `*`
    All,
    /// Only a column may lack an alias.
    One { expr: Expr, alias: Option<String> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expr {
    Column(String),
    Null,
    Number(String),
    Text(String),
    /// A function or an operator, in capitals.
    Call(String, Vec<Expr>),
}

impl Query {
    /// `SELECT *`
    pub fn all() -> Self {
        Self { items: vec![Item::All], filter: None }
    }

    pub fn parse(text: &str) -> Result<Self> {
        on_deep_stack(|| Self::read(text))
    }

    /// The parser's own tree, with strings as they were written. The error goes on with a sentence that starts with
    /// "query". Call it, and drop the tree, on a deep stack.
    pub fn statements(text: &str) -> Result<Vec<Statement>, String> {
        parse_sql(text, false).map_err(|fault| fault.to_string())
    }

    fn read(text: &str) -> Result<Self> {
        check_spelling(text)?;
        let statements = parse_sql(text, true).map_err(invalid)?;
        let [Statement::Query(query)] = &statements[..] else { return Err(beyond("anything but one SELECT")) };
        let SetExpr::Select(select) = query.body.as_ref() else { return Err(beyond("UNION or a nested SELECT")) };
        check_clauses(query, select)?;
        let lowering = Lowering { table: table_name(select)? };
        let items: Vec<_> = select.projection.iter().map(|it| item(&lowering, it)).collect::<Result<_>>()?;
        // Each would copy all columns of the table, before their names could be found to repeat.
        if items.iter().filter(|item| matches!(item, Item::All)).count() > 1 {
            return Err(invalid("selects * twice. Remove one"));
        }
        Ok(Self { items, filter: select.selection.as_ref().map(|filter| lowering.expr(filter, 0)).transpose()? })
    }

    /// Removes the literal that has this name, and gives its value.
    pub fn take_literal(&mut self, name: &str) -> Option<String> {
        let literal = |(position, item): (usize, &Item)| match item {
            Item::One { expr: Expr::Text(value) | Expr::Number(value), alias: Some(alias) } => {
                same_name(alias, name).then(|| (position, value.clone()))
            }
            _ => None,
        };
        let (position, value) = self.items.iter().enumerate().find_map(literal)?;
        self.items.remove(position);
        Some(value)
    }
}

fn beyond(what: &str) -> Problem {
    invalid(format_args!("has {what}, but works on one row at a time. Write SELECT ... FROM t [WHERE ...]"))
}

/// The parser reads these in another way than the server.
fn check_spelling(text: &str) -> Result<()> {
    let unescaped = text.replace(r"\\", "");
    match [r"\a", r"\f", "/*!", "/*M!"].into_iter().find(|spelling| unescaped.contains(spelling)) {
        Some(spelling) => Err(invalid(format_args!("has {spelling}, which servers read in different ways. Remove it"))),
        None => Ok(()),
    }
}

fn check_clauses(query: &ast::Query, select: &ast::Select) -> Result<()> {
    let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(by, _) if by.is_empty());
    let clauses = [
        ("WITH", query.with.is_some()),
        ("ORDER BY", query.order_by.is_some()),
        ("LIMIT", query.limit_clause.is_some() || query.fetch.is_some() || select.top.is_some()),
        ("FOR", !query.locks.is_empty() || query.for_clause.is_some()),
        ("DISTINCT", select.distinct.is_some()),
        ("INTO", select.into.is_some()),
        ("GROUP BY", is_grouped),
        ("HAVING", select.having.is_some()),
        ("WINDOW", !select.named_window.is_empty()),
        ("QUALIFY", select.qualify.is_some()),
        ("LATERAL VIEW", !select.lateral_views.is_empty()),
        ("CONNECT BY", !select.connect_by.is_empty()),
        ("PREWHERE", select.prewhere.is_some()),
        ("SORT BY", !(select.sort_by.is_empty() && select.cluster_by.is_empty() && select.distribute_by.is_empty())),
    ];
    clauses.into_iter().find(|(_, is_there)| *is_there).map_or(Ok(()), |(clause, _)| Err(beyond(clause)))
}

/// The name that may stand before a column.
fn table_name(select: &ast::Select) -> Result<String> {
    match &select.from[..] {
        [] => Err(beyond("no FROM")),
        [from] if from.joins.is_empty() => match &from.relation {
            TableFactor::Table { name, alias, args: None, sample: None, partitions, .. } if partitions.is_empty() => {
                let name = alias.as_ref().map(|alias| &alias.name).or_else(|| name.0.last()?.as_ident());
                Ok(name.map(|name| name.value.clone()).unwrap_or_default())
            }
            _ => Err(beyond("more than a name after FROM")),
        },
        _ => Err(beyond("a JOIN")),
    }
}

fn item(lowering: &Lowering, item: &SelectItem) -> Result<Item> {
    match item {
        SelectItem::Wildcard(options) if options.to_string().is_empty() => Ok(Item::All),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
            if options.to_string().is_empty() =>
        {
            lowering.check_table(name.0.last().and_then(|part| part.as_ident())).map(|()| Item::All)
        }
        SelectItem::ExprWithAlias { expr, alias } => {
            Ok(Item::One { expr: lowering.expr(expr, 0)?, alias: Some(alias.value.clone()) })
        }
        SelectItem::UnnamedExpr(written) => match lowering.expr(written, 0)? {
            expr @ Expr::Column(_) => Ok(Item::One { expr, alias: None }),
            _ => Err(invalid(format_args!("gives {written} no name. Add AS and a name"))),
        },
        _ => Err(invalid(format_args!("selects {item}, which is not a column. Correct it"))),
    }
}
