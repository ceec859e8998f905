import java.io.FileInputStream;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;

/** Prints the name that Kafka gives the holder of a certificate. */
public class Subject {
    public static void main(String[] arguments) throws Exception {
        try (var file = new FileInputStream(arguments[0])) {
            var certificate = (X509Certificate) CertificateFactory.getInstance("X.509").generateCertificate(file);
            System.out.writeBytes(certificate.getSubjectX500Principal().getName().getBytes("UTF-8"));
            System.out.flush();
        }
    }
}
