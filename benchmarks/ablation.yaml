# Each variant takes one idea out of the default network.
default: {}
another seed: {training: {seed: 1}}
no faint light: {graphs: {faint_light: false}}
no times: {graphs: {use_times: false}}
no auxiliary targets: {training: {regression_weight: 0.0}}
no stereo frame: {graphs: {stereo_frame: false}}
no silent telescopes: {graphs: {silent_telescopes: false}}
undirected messages: {options: {directed: false}}
no messages between images: {options: {image_layers: 0}}
no change of conditions: {augmentation: {share: 0.0}}
Adam for Muon: {training: {optimizer: amsgrad, learning_rate: 0.003}}
