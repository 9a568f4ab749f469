//! A small assembler for classic BPF, so that filters jump to names instead of counted offsets.

use seccompiler::sock_filter;

/// Where a comparison goes on: to a label, or to the next instruction.
pub type JumpLabel = &'static str;
pub const NEXT: JumpLabel = "";

#[derive(Clone, Copy)]
pub enum Op {
    Label(&'static str),
    LoadWord(u32),
    LoadByte(u32),
    /// Loads the byte that lies this far past the IPv4 header.
    LoadPayloadByte(u32),
    And(u32),
    IfEqual(u32, JumpLabel, JumpLabel),
    IfAbove(u32, JumpLabel, JumpLabel),
    /// Passes over this many instructions.
    SkipIfAbove(u32, u8),
    Return(u32),
}

pub fn assemble(ops: &[Op]) -> Vec<sock_filter> {
    use libc::{
        BPF_ABS, BPF_ALU, BPF_AND, BPF_B, BPF_IND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET,
    };
    let plain = |code: u32, k| (code, k, NEXT, NEXT, 0);
    let (mut program, mut labels) = (Vec::new(), Vec::new());
    for op in ops {
        match *op {
            Op::Label(name) => labels.push((name, program.len())),
            Op::LoadWord(at) => program.push(plain(BPF_LD | BPF_ABS, at)),
            Op::LoadByte(at) => program.push(plain(BPF_LD | BPF_B | BPF_ABS, at)),
            Op::LoadPayloadByte(at) => {
                program.extend([plain(BPF_LDX | BPF_B | BPF_MSH, 0), plain(BPF_LD | BPF_B | BPF_IND, at)]);
            }
            Op::And(mask) => program.push(plain(BPF_ALU | BPF_AND, mask)),
            Op::IfEqual(value, yes, no) => program.push((BPF_JMP | BPF_JEQ, value, yes, no, 0)),
            Op::IfAbove(value, yes, no) => program.push((BPF_JMP | BPF_JGT, value, yes, no, 0)),
            Op::SkipIfAbove(value, count) => program.push((BPF_JMP | BPF_JGT, value, NEXT, NEXT, count)),
            Op::Return(value) => program.push(plain(BPF_RET, value)),
        }
    }
    let distance = |from: usize, target: JumpLabel| match labels.iter().find(|(name, _)| *name == target) {
        Some((_, to)) => u8::try_from(to - from - 1).expect("a jump goes a short way forward"),
        None if target == NEXT => 0,
        None => panic!("no label {target}"),
    };
    let numbered = program.into_iter().enumerate();
    numbered
        .map(|(at, (code, k, yes, no, skipped))| sock_filter {
            code: code as u16,
            jt: distance(at, yes) + skipped,
            jf: distance(at, no),
            k,
        })
        .collect()
}
