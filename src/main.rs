fn main() -> std::process::ExitCode {
    gauntlet::main()
}
