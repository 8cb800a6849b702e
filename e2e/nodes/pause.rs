//! What a pod's sandbox runs, in place of the image that a kubelet would pull.

fn main() {
    loop {
        std::thread::park();
    }
}
