use super::GroupSums;
use crate::ops::testing::{on_cpu, plain, source};
use std::collections::HashMap;

#[test]
fn sums_have_the_bits_of_adding_row_after_row() {
    on_cpu(12, |case| {
        let width = [1, 3, 700][case.size(0..=2)];
        let (mut groups, mut order) = (GroupSums::new(width), Vec::new());
        let (mut expected, most) = (HashMap::new(), case.size(1..=3000));
        for _ in 0..3 {
            let x = case.matrix(case.size(1..=4000), width);
            let label = |_| [case.size(0..=most) as u64, u64::from(case.flag())];
            let labels: Vec<[u64; 2]> = (0..x.nrows()).map(label).collect();
            let firsts = groups.add(case.job, source(&x), |row| labels[row]).unwrap();
            order.extend(firsts.iter().map(|&row| labels[row as usize]));
            for (row, label) in labels.into_iter().enumerate() {
                *expected.entry(label).or_insert_with(|| x.row(row) * 0.0) += x.row(row);
            }
        }
        let sums = plain(&groups.sums(case.job).unwrap());
        assert_eq!(order.len(), expected.len());
        order
            .iter()
            .enumerate()
            .for_each(|(row, label)| assert_eq!(sums.row(row), expected[label]));
    });
}
