"""Visual comparison of clouds: turntable videos, distortion maps and plots."""
