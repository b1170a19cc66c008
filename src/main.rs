fn main() -> std::process::ExitCode {
    destination_sql::main()
}
