//! From the parser's expressions to ours, in which every operator is a call.

use sqlparser::ast::{
    self, BinaryOperator as Binary, CastKind, CeilFloorKind, CharacterLength, DataType, DateTimeField, ExactNumberInfo,
    Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, InTarget, TrimWhereField, UnaryOperator,
    Value,
};

use super::parsing::SqlFault;
use super::{Expr, SEE_MANUAL, invalid, refused};
use crate::model::limits::QUERY_DEPTH;
use crate::model::{Problem, Result, same_name};

pub struct Lowering {
    pub table: String,
}

fn call<const N: usize>(name: &str, arguments: [Expr; N]) -> Expr {
    Expr::Call(name.into(), arguments.into())
}

fn not_if(negated: bool, expr: Expr) -> Expr {
    if negated { call("NOT", [expr]) } else { expr }
}

fn unknown(what: impl std::fmt::Display) -> Problem {
    refused(what, SEE_MANUAL)
}

fn is_comparison(operator: &Binary) -> bool {
    use Binary::{Eq, Gt, GtEq, Lt, LtEq, NotEq, Spaceship};
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship)
}

fn is_computed(operator: &Binary) -> bool {
    use Binary::{And, Divide, Minus, Modulo, Multiply, MyIntegerDivide, Or, Plus};
    matches!(operator, Plus | Minus | Multiply | Divide | Modulo | MyIntegerDivide | And | Or)
}

impl Lowering {
    pub fn check_table(&self, name: Option<&Ident>) -> Result<()> {
        match name {
            Some(name) if !same_name(&name.value, &self.table) => {
                Err(invalid(format_args!("names the table {name}, which does not follow FROM. Correct it")))
            }
            _ => Ok(()),
        }
    }

    pub fn expr(&self, sql: &Sql, depth: usize) -> Result<Expr> {
        if depth > QUERY_DEPTH {
            return Err(invalid(SqlFault::TooDeep));
        }
        let of = |sql: &Sql| self.expr(sql, depth + 1);
        Ok(match sql {
            Sql::Identifier(name) if name.quote_style.is_none() && name.value.starts_with('@') => {
                return Err(unknown(format_args!("the variable {name}")));
            }
            Sql::Identifier(name) => Expr::Column(name.value.clone()),
            Sql::CompoundIdentifier(names) if names.len() == 2 => {
                self.check_table(names.first())?;
                Expr::Column(names[1].value.clone())
            }
            Sql::Nested(inner) => of(inner)?,
            Sql::Value(value) => literal(&value.value)?,
            Sql::TypedString(typed) if typed.data_type == DataType::Date => {
                call("CAST AS DATE", [literal(&typed.value.value)?])
            }
            Sql::UnaryOp { op: UnaryOperator::Not, expr } => call("NOT", [of(expr)?]),
            Sql::UnaryOp { op: UnaryOperator::Plus, expr } => of(expr)?,
            Sql::UnaryOp { op: UnaryOperator::Minus, expr } => match of(expr)? {
                Expr::Number(digits) if !digits.starts_with('-') => Expr::Number(format!("-{digits}")),
                other => call("NEGATE", [other]),
            },
            Sql::BinaryOp { left, op, right } if !is_comparison(op) => match (op, right.as_ref()) {
                (Binary::Plus, Sql::Interval(_)) => self.shift("DATE_ADD", left, right, depth)?,
                (Binary::Minus, Sql::Interval(_)) => self.shift("DATE_SUB", left, right, depth)?,
                _ if is_computed(op) => call(&op.to_string(), [of(left)?, of(right)?]),
                _ => return Err(unknown(format_args!("the operator {op}"))),
            },
            Sql::Case { operand, conditions, else_result, .. } => {
                let mut arguments: Vec<_> = operand.as_deref().map(of).transpose()?.into_iter().collect();
                for when in conditions {
                    arguments.extend([of(&when.condition)?, of(&when.result)?]);
                }
                arguments.push(else_result.as_deref().map_or(Ok(Expr::Null), of)?);
                Expr::Call(if operand.is_some() { "CASE OF" } else { "CASE" }.into(), arguments)
            }
            Sql::Cast { kind: CastKind::Cast, expr, data_type, format: None }
            | Sql::Convert { expr, data_type: Some(data_type), charset: None, .. } => cast(of(expr)?, data_type)?,
            Sql::Extract { field, expr, .. } => call(&format!("EXTRACT {field}"), [of(expr)?]),
            Sql::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                call("CEIL", [of(expr)?])
            }
            Sql::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                call("FLOOR", [of(expr)?])
            }
            Sql::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                let arguments = [expr, from].into_iter().chain(substring_for).map(|sql| of(sql));
                Expr::Call("SUBSTRING".into(), arguments.collect::<Result<_>>()?)
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "TRIM LEADING",
                    Some(TrimWhereField::Trailing) => "TRIM TRAILING",
                    Some(TrimWhereField::Both) | None => "TRIM",
                };
                call(name, [of(expr)?, trim_what.as_deref().map_or(Ok(Expr::Text(" ".into())), of)?])
            }
            Sql::Function(function) => self.function(function, depth)?,
            _ => self.predicate(sql, depth)?,
        })
    }

    fn predicate(&self, sql: &Sql, depth: usize) -> Result<Expr> {
        let of = |operand: &Sql| {
            // The parser and the server rank the comparisons differently among themselves.
            let is_predicate = matches!(operand, Sql::BinaryOp { op, .. } if is_comparison(op))
                || matches!(operand, Sql::In { .. } | Sql::Between { .. } | Sql::Like { .. });
            if is_predicate {
                return Err(invalid(format_args!("compares the result of {operand}. Put that in parentheses")));
            }
            self.expr(operand, depth + 1)
        };
        let test = |name, negated, operand| Ok::<_, Problem>(not_if(negated, call(name, [of(operand)?])));
        Ok(match sql {
            Sql::BinaryOp { left, op, right } => call(&op.to_string(), [of(left)?, of(right)?]),
            Sql::IsNull(operand) => test("ISNULL", false, operand)?,
            Sql::IsNotNull(operand) => test("ISNULL", true, operand)?,
            Sql::IsTrue(operand) => test("IS TRUE", false, operand)?,
            Sql::IsNotTrue(operand) => test("IS TRUE", true, operand)?,
            Sql::IsFalse(operand) => test("IS FALSE", false, operand)?,
            Sql::IsNotFalse(operand) => test("IS FALSE", true, operand)?,
            Sql::In { expr, target: InTarget::List(list), negated, .. } => {
                let arguments = [expr.as_ref()].into_iter().chain(list).map(of);
                not_if(*negated, Expr::Call("IN".into(), arguments.collect::<Result<_>>()?))
            }
            Sql::Between { expr, negated, low, high } => {
                not_if(*negated, call("BETWEEN", [of(expr)?, of(low)?, of(high)?]))
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_deref().map_or(Ok(Expr::Text("\\".into())), of)?;
                not_if(*negated, call("LIKE", [of(expr)?, of(pattern)?, escape]))
            }
            _ => return Err(unknown(sql)),
        })
    }

    fn function(&self, function: &ast::Function, depth: usize) -> Result<Expr> {
        let name = function.name.to_string().to_uppercase();
        let is_plain = function.over.is_none() && function.filter.is_none() && function.within_group.is_empty();
        let unknown = || unknown(format_args!("the function {name}"));
        let FunctionArguments::List(list) = &function.args else { return Err(unknown()) };
        if !is_plain || list.duplicate_treatment.is_some() || !list.clauses.is_empty() {
            return Err(unknown());
        }
        let arguments = list.args.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(sql)) => Ok(sql),
            _ => Err(unknown()),
        });
        let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
        match (name.as_str(), &arguments[..]) {
            ("DATE_ADD" | "ADDDATE", [date, interval]) => self.shift("DATE_ADD", date, interval, depth),
            ("DATE_SUB" | "SUBDATE", [date, interval]) => self.shift("DATE_SUB", date, interval, depth),
            _ => Ok(Expr::Call(name, arguments.iter().map(|sql| self.expr(sql, depth + 1)).collect::<Result<_>>()?)),
        }
    }

    fn shift(&self, name: &str, date: &Sql, interval: &Sql, depth: usize) -> Result<Expr> {
        let Sql::Interval(ast::Interval { value, leading_field: Some(unit), last_field: None, .. }) = interval else {
            return Err(refused(format_args!("{name} by {interval}"), "Write it like INTERVAL 1 DAY"));
        };
        Ok(call(name, [self.expr(date, depth + 1)?, self.expr(value, depth + 1)?, Expr::Text(unit.to_string())]))
    }
}

fn literal(value: &Value) -> Result<Expr> {
    match value {
        Value::Null => Ok(Expr::Null),
        Value::Boolean(truth) => Ok(Expr::Number(u8::from(*truth).to_string())),
        Value::Number(digits, false) => Ok(Expr::Number(digits.clone())),
        Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) => Ok(Expr::Text(text.clone())),
        _ => Err(unknown(format_args!("the literal {value}"))),
    }
}

fn cast(expr: Expr, to: &DataType) -> Result<Expr> {
    let number = |number: &dyn ToString| Expr::Number(number.to_string());
    Ok(match to {
        DataType::Signed | DataType::SignedInteger => call("CAST AS SIGNED", [expr]),
        DataType::Unsigned | DataType::UnsignedInteger => call("CAST AS UNSIGNED", [expr]),
        DataType::Decimal(size) => {
            let (precision, scale) = match size {
                ExactNumberInfo::None => (10, 0),
                ExactNumberInfo::Precision(precision) => (*precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (*precision, *scale),
            };
            call("CAST AS DECIMAL", [expr, number(&precision), number(&scale)])
        }
        DataType::Char(None) => call("CAST AS CHAR", [expr]),
        DataType::Char(Some(CharacterLength::IntegerLength { length, unit: None })) => {
            call("LEFT", [call("CAST AS CHAR", [expr]), number(length)])
        }
        DataType::Date => call("CAST AS DATE", [expr]),
        DataType::Datetime(digits) => call("CAST AS DATETIME", [expr, number(&digits.unwrap_or(0))]),
        _ => return Err(unknown(format_args!("CAST AS {to}"))),
    })
}
