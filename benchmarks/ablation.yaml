# Each variant takes one idea out of the default network.
default: {}
another seed: {seed: 1}
no faint light: {faint_light: false}
no times: {use_times: false}
no auxiliary targets: {regression_weight: 0.0}
no stereo frame: {stereo_frame: false}
no silent telescopes: {silent_telescopes: false}
undirected messages: {network_options: {directed: false}}
no messages between images: {network_options: {image_layers: 0}}
no change of conditions: {share: 0.0}
Adam for Muon: {optimizer: amsgrad, learning_rate: 0.003}
