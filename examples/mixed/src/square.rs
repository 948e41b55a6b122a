#[no_mangle]
pub extern "C" fn square(number: i64) -> i64 {
    number * number
}
