//! Exact numbers. Each value has its own scale, as in the server, where it decides the digits of a quotient.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

/// The server keeps digits in groups of this size.
const GROUP: u32 = 9;
/// The default of `div_precision_increment`.
pub const QUOTIENT_DIGITS: u32 = 4;

#[derive(Clone, Debug, Default)]
pub struct Decimal {
    units: BigInt,
    scale: u32,
}

#[derive(Clone, Copy)]
pub enum Rounding {
    HalfAway,
    TowardZero,
    Floor,
    Ceiling,
}

fn power(digits: u32) -> BigInt {
    BigInt::from(10).pow(digits)
}

impl Decimal {
    pub fn whole(number: i128) -> Self {
        Self { units: number.into(), scale: 0 }
    }

    /// Digits with an optional sign and point.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(number) = text.parse() {
            return Some(Self::whole(number));
        }
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        let is_plain = digits.len() <= 66 && digits.bytes().all(|byte| byte.is_ascii_digit());
        let units: BigInt = is_plain.then(|| digits.parse().ok())??;
        Some(Self { units: if text.starts_with('-') { -units } else { units }, scale: fraction.len().try_into().ok()? })
    }

    pub fn scale(&self) -> u32 {
        self.scale
    }

    pub fn is_zero(&self) -> bool {
        self.units.is_zero()
    }

    pub fn is_negative(&self) -> bool {
        self.units.is_negative()
    }

    pub fn has_at_most(&self, digits: u32) -> bool {
        self.units.bits() <= u64::from(digits) * 3 || self.units.abs() < power(digits)
    }

    pub fn to_integer(&self) -> Option<i128> {
        self.units.to_i128().filter(|_| self.scale == 0)
    }

    fn units_at(&self, scale: u32) -> BigInt {
        if scale == self.scale { self.units.clone() } else { &self.units * power(scale - self.scale) }
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        self.units_at(scale).cmp(&other.units_at(scale))
    }

    pub fn negated(&self) -> Self {
        Self { units: -&self.units, scale: self.scale }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let scale = self.scale.max(other.scale);
        let units = self.units_at(scale) + other.units_at(scale);
        // The server drops the scale where two numbers cancel out.
        Self { scale: if units.is_zero() && !self.is_zero() { 0 } else { scale }, units }
    }

    pub fn times(&self, other: &Self) -> Self {
        let units = &self.units * &other.units;
        let is_negative_zero = units.is_zero() && self.is_negative() != other.is_negative();
        Self { units, scale: if is_negative_zero { 0 } else { self.scale + other.scale } }
    }

    /// `None` for a division by zero. The server computes whole groups of digits, and cuts off the rest.
    pub fn over(&self, other: &Self) -> Option<Self> {
        let grouped = self.scale.next_multiple_of(GROUP) + other.scale.next_multiple_of(GROUP);
        let scale = grouped.max(self.scale + other.scale + QUOTIENT_DIGITS).next_multiple_of(GROUP);
        let units = self.units_at(scale + other.scale).checked_div(&other.units)?;
        Some(if self.is_zero() { Self::default() } else { Self { units, scale } })
    }

    /// The quotient cut to a whole number, and the remainder.
    pub fn divide(&self, other: &Self) -> Option<(Self, Self)> {
        let scale = self.scale.max(other.scale);
        let (dividend, divisor) = (self.units_at(scale), other.units_at(scale));
        let quotient = dividend.checked_div(&divisor)?;
        Some((Self { units: quotient, scale: 0 }, Self { units: dividend % divisor, scale }))
    }

    /// A negative number of digits rounds before the point.
    pub fn rounded(&self, digits: i64, rounding: Rounding) -> Self {
        let scale = u32::try_from(digits).unwrap_or(0);
        let Ok(dropped @ 1..) = u32::try_from(i64::from(self.scale) - digits) else {
            return Self { units: self.units_at(scale), scale };
        };
        let step = power(dropped);
        let rest = &self.units % &step;
        let goes_away = match rounding {
            Rounding::HalfAway => rest.abs() * 2 >= step,
            Rounding::TowardZero => false,
            Rounding::Floor => rest.is_negative(),
            Rounding::Ceiling => rest.is_positive(),
        };
        let units = &self.units / step + if goes_away { rest.signum() } else { BigInt::ZERO };
        Self { units: units * power(u32::try_from(-digits).unwrap_or(0)), scale }
    }

    pub fn shown(&self, scale: u32) -> Self {
        self.rounded(scale.into(), Rounding::HalfAway)
    }
}

impl std::fmt::Display for Decimal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let scale = self.scale as usize;
        let digits = format!("{:0>1$}", self.units.magnitude().to_string(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        write!(f, "{}{whole}{}{fraction}", if self.is_negative() { "-" } else { "" }, if scale > 0 { "." } else { "" })
    }
}
